"""`raypan nightly` as an entry point for `ray job submit`."""

import sys

from raypan.cli import main

sys.exit(main(["nightly", *sys.argv[1:]]))
