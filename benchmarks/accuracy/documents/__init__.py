"""How many words are lost, added and changed when known essays are read from documents."""
