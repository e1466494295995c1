"""The parts of the `ngram-net` model."""
