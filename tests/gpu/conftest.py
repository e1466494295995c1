import os

from tests.gpu import DEVICE

collect_ignore_glob = [] if DEVICE in os.environ else ["test_*"]
