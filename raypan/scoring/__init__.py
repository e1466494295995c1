"""Scoring an input, in one process or on a cluster."""
