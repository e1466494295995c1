"""Scoring what is new in a folder, night after night, with no row lost or doubled."""
