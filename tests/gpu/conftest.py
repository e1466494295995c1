import os
from itertools import zip_longest

from tests.gpu import DEVICE

collect_ignore_glob = [] if DEVICE in os.environ else ["test_*"]


def pytest_collection_modifyitems(items):
    """Each of pytest's processes first takes two tests in a row. Only one is to be slow."""
    if DEVICE in os.environ:
        slow = [each for each in items if "start" in each.fixturenames or "compiled" in each.name]
        quick = [each for each in items if each not in slow]
        items[:] = [each for two in zip_longest(slow, quick) for each in two if each]
