"""One module for each command, with `HELP`, `define` and `run`. Only `run` imports much."""
