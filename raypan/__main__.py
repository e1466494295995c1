import sys

from raypan.cli import main

sys.exit(main())
