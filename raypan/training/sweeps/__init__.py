"""A grid of training jobs, run on the cluster and summed up in one table."""
