"""`raypan promote` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["promote", *sys.argv[1:]]))
