"""The features of the `trees` model. All are fitted to the training data, in any language."""
