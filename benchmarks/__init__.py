"""The benchmarks measure raypan against its peers, on real text."""

import os

from raypan.utils.environment import NO_INSTANCE_ROLE, offline_variables

os.environ.update(offline_variables() | NO_INSTANCE_ROLE)
