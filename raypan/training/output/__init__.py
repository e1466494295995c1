"""A training job's output folder: its results, its checkpoints, and an unfinished run's note."""
