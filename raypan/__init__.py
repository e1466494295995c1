"""Authorship verification and style change detection."""

from raypan.quiet import stay_offline

__version__ = "0.1.0"

stay_offline()
