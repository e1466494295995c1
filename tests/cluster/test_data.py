"""Stages on Ray Data."""

import subprocess
import sys
from importlib import import_module

import pytest

from raypan.cluster import data, resources
from raypan.cluster.data import RayMapper
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Stage, map_locally
from tests import probes

STAGES = Stage(probes.read_numbers), Stage(probes.double, stateful=True), Stage(probes.add_up)


def test_results_errors_and_warnings_arrive_as_in_one_process(cluster, caplog):
    counts = [5, 1, 300, 2, -1, 7, -2]
    results = RayMapper(actors=1)(counts, *STAGES)
    there = [next(results) for _ in range(4)]
    with pytest.raises(UserError, match="-1 is no count"):
        next(results)
    assert caplog.messages.count("doubling is slow here") == 1
    assert there == list(map_locally(counts[:4], *STAGES))


def test_a_slow_item_does_not_hold_up_the_progress_of_later_ones(cluster, tmp_path):
    slow, quick, done = tmp_path / "made-when-another-is-done", tmp_path, []

    def on_done(item):
        done.append(item)
        slow.touch()

    assert all(RayMapper()([slow, quick], Stage(probes.wait_for), on_done=on_done))
    assert done == [quick, slow]


def test_progress_counts_only_items_that_have_a_result(cluster):
    for mapper in map_locally, RayMapper():
        done = []
        with pytest.raises(UserError, match="-1 is no count"):
            list(mapper([2, -1], Stage(probes.read_numbers), on_done=done.append))
        assert done == [2]


def test_operators_have_names_and_hand_on_arrow_columns(cluster):
    dataset = RayMapper().dataset({0: 3, 1: 4}, STAGES[0], Stage(probes.double)).materialize()
    assert sorted(row["twice"] for row in dataset.take_all()) == [[0, 2, 4], [0, 2, 4, 6]]
    assert "ReadNumbers->MapBatches(double)" in dataset.stats()


def test_an_item_may_be_large(cluster):
    assert list(RayMapper()([bytes(2**21), b""], Stage(len))) == [2**21, 0]


def test_blas_has_one_thread_in_a_task(cluster):
    assert list(RayMapper()([[], []], Stage(probes.blas_threads))) == [[1], [1]]


def test_blas_has_one_thread_beside_torch():
    script = """
import numpy, torch
from raypan.cluster.resources import use_threads
from threadpoolctl import threadpool_info
use_threads(2)
pools = [each for each in threadpool_info() if each.get("threading_layer") == "pthreads"]
assert all(each["num_threads"] == 1 for each in pools) and torch.get_num_threads() == 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_item_outlives_its_actor(cluster, caplog, tmp_path):
    files = [tmp_path / name for name in "abc"]
    for file in files[::2]:
        file.touch()
    stage = Stage(probes.die_unless_it_exists, stateful=True)
    assert list(RayMapper(actors=1)(files, stage)) == list("abc")
    assert caplog.messages.count("a worker died. Going on with new ones") == 1


def test_deaths_without_progress_end_the_job(cluster, monkeypatch, tmp_path):
    monkeypatch.setattr(data, "_MOST_FAILURES", 1)
    stage = Stage(probes.die_unless_it_exists, stateful=True)
    with pytest.raises(UserError, match="workers keep dying"):
        list(RayMapper(actors=1)([tmp_path / "absent"], stage))


def test_code_that_the_workers_lack_is_named(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def same(item):\n    return item\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=r"only_here.*Every node needs the same packages"):
        list(RayMapper()([1, 2], Stage(import_module("only_here").same)))


def test_a_cluster_without_an_autoscaler_is_not_waited_for(cluster, caplog):
    if resources.total("GPU"):
        pytest.skip("this machine has a GPU")
    caplog.set_level("INFO", "raypan")
    assert not resources.await_gpus(None, None, None)
    with pytest.raises(UserError, match=r"has no GPU\. --wait-seconds"):
        resources.await_gpus("--device gpu", None, None)
    assert not caplog.messages
