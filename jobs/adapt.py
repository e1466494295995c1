"""`raypan adapt` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["adapt", *sys.argv[1:]]))
