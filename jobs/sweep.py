"""`raypan sweep` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["sweep", *sys.argv[1:]]))
