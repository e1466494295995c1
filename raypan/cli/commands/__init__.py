"""One module for each command, with its `PURPOSE`, `add_arguments` and `run`.

A module imports what is slow to load inside `run`, so that `--help` answers at once.
"""
