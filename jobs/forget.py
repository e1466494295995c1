"""`raypan forget` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["forget", *sys.argv[1:]]))
