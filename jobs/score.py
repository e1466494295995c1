"""`raypan score` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["score", *sys.argv[1:]]))
