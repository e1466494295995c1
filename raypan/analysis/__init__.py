"""One question about a few texts, answered in this process."""
