"""`raypan search` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["search", *sys.argv[1:]]))
