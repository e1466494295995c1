"""`raypan train` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["train", *sys.argv[1:]]))
