from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context

import pytest

from tests.training import workers


@pytest.fixture(scope="session")
def on_two_workers(tmp_path_factory):
    """Calls a function in both processes of a gloo group, and gives the two results."""
    store = tmp_path_factory.mktemp("gloo") / "store"
    pools = [
        ProcessPoolExecutor(1, get_context("spawn"), workers.join, (store, rank)) for rank in (0, 1)
    ]

    def call(function, *arguments):
        futures = [pool.submit(function, *arguments) for pool in pools]
        for future in as_completed(futures, timeout=300):
            future.result()
        return [future.result() for future in futures]

    yield call
    for pool in pools:
        for process in list(pool._processes.values()):
            process.kill()
        pool.shutdown()


@pytest.fixture(scope="session")
def on_one_worker(tmp_path_factory):
    store = tmp_path_factory.mktemp("gloo") / "store"
    with ProcessPoolExecutor(1, get_context("spawn"), workers.join_alone, (store,)) as pool:
        yield lambda function, *arguments: [pool.submit(function, *arguments).result(300)]
