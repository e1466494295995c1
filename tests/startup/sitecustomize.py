"""Python runs this file first in each process that the tests start, Ray's included."""

import gc

# Those processes spend most of their time on imports, and a tenth of that on full collections.
gc.set_threshold(*gc.get_threshold()[:2], 1000)
