"""`raypan evaluate` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["evaluate", *sys.argv[1:]]))
