"""`raypan register` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["register", *sys.argv[1:]]))
