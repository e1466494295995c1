"""The state that a nightly search keeps, so that a night costs what is new."""
