"""One detector in each module."""
