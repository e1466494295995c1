"""From settings to a model folder: the Ray Train and DeepSpeed loop, and what surrounds it."""
