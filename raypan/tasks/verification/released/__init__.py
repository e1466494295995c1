"""Scores with the model folders of earlier releases whose weights are of another kind."""
