"""Joining or starting Ray, and running work on it."""
