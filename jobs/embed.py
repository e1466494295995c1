"""`raypan embed` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["embed", *sys.argv[1:]]))
