"""Judging a pair against other texts of its kind, which need no labels."""
