"""Measuring answers against labels."""
