"""Finding a change of author from the document alone, by the n-grams that its parts share."""
