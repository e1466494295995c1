"""A training job's output folder: its results, its lock, and the record of an unfinished run."""
