"""Where work lands, on a cluster that starts with a head alone and grows on demand."""

import logging
import os
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import ray

from raypan.cluster import autoscaling, resources
from raypan.cluster.data import RayMapper
from raypan.cluster.resources import WorkerSpec
from raypan.core import catalog
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Stage
from tests import corpora, probes
from tests.autoscaler import autoscaling_cluster

pytestmark = pytest.mark.own_ray


@pytest.fixture(scope="module")
def running():
    with autoscaling_cluster() as autoscaler:
        yield autoscaler


@pytest.fixture
def autoscaler(running, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(probes.install(tmp_path / "site"))
    monkeypatch.setattr(resources, "_jobs_refused_gpus", set())
    running.scale_to_zero()
    return running


@pytest.fixture
def opened(monkeypatch):
    """The paths that this process, the driver, reads."""
    paths = set()
    for name, method in ("open", Uri.open), ("stream", Uri.stream):
        monkeypatch.setattr(Uri, name, lambda uri, own=method: paths.add(uri.path) or own(uri))
    return paths


def values(folder):
    return [row["value"] for row in corpora.read_jsonl(folder / "answers.jsonl")]


def training(**given):
    overrides = {"data.train": "unread"} | {f"train.{key}": given[key] for key in given}
    return catalog.load_recipe("verification/charcnn", overrides).train


def test_scoring_gets_gpus_from_zero_and_keeps_data_from_the_driver(
    autoscaler, opened, pairs, raypan, tmp_path
):
    for kind in probes.Device, probes.DeviceEmbedder:
        model, out = probes.save(kind, tmp_path / kind.__name__), tmp_path / f"out-{kind.__name__}"
        log = raypan("score", "-m", model, "-i", pairs, "-o", out, "--actors", 1).err
        is_first = kind is probes.Device
        assert ("Asking the autoscaler for 1 GPU(s). Waiting up to 600 seconds" in log) == is_first
        assert values(out) == [probes.ON_A_GPU] * 160
        read = {os.path.basename(path) for path in opened if path.startswith(f"{out}/")}
        assert read <= {".owner", "withdrawn.json"}


@pytest.mark.deployment
def test_a_model_that_wants_a_gpu_is_adapted_on_one_and_not_in_the_driver(
    autoscaler, pairs, raypan, tmp_path, monkeypatch
):
    monkeypatch.setattr(probes, "_on_device", lambda: pytest.fail("the driver ran the model"))
    reference = corpora.write_authored(tmp_path / "reference.jsonl", range(40), pieces=2)
    job = "-m", probes.save(probes.DeviceEmbedder, tmp_path / "model"), "--reference", reference
    log = raypan("score", *job, "-i", pairs, "-o", "out", "--device", "gpu", "--actors", 1).err
    assert "Warning: embedding on a GPU" in log
    assert len(values(tmp_path / "out")) == 160


def test_with_no_cpu_node_it_asks_for_one_and_nothing_lands_on_the_head(
    autoscaler, opened, raypan, tmp_path
):
    documents = corpora.write_documents(tmp_path / "documents", 8)
    log = raypan("prepare", "-i", documents, "-o", "prepared").err
    assert "Asking the autoscaler for 1 CPU(s)" in log
    read = [path for path in opened if "problem-" in path or "/prepared/" in path]
    read = [path for path in read if not path.endswith("/.owner")]
    assert read == [f"{documents}/truth-problem-1.json"]  # Its keys show which year's format it is.
    for count in 1, 8:
        assert autoscaler.head not in set(RayMapper()(range(count), Stage(probes.node)))
    assert not resources.total("GPU")


def test_a_classical_model_is_fitted_away_from_the_head(autoscaler, pairs, raypan, monkeypatch):
    kind, driver = catalog.model("verification", "tetragram"), os.getpid()

    def fit(*given):
        assert os.getpid() != driver
        return kind.fit(*given)  # In a worker, that is the real one.

    monkeypatch.setattr(kind, "fit", fit)
    done = raypan("train", "verification/tetragram", f"data.train={pairs}", "output=fitted")
    assert "Status: ok" in done.out


@pytest.mark.deployment
def test_an_ensemble_runs_its_members_where_the_job_says(autoscaler, pairs, raypan):
    tiny = "model.filters=8", "model.window_characters=20", "train.max_steps=2", "train.device=cpu"
    raypan("train", "verification/charcnn", f"data.train={pairs}", *tiny, "output=member")
    job = "train", "verification/fusion", f"data.train={pairs}", "model.members=[member/model]"
    raypan(*job, "train.device=cpu", "output=on-cpu")
    assert not resources.total("GPU")
    autoscaler.gpus_on_offer = 1
    refusal = raypan(*job, "train.workers=2", "train.wait_seconds=20", status=1).err
    assert "train.workers=2, but the cluster has 1 GPUs" in refusal


@pytest.mark.deployment
def test_when_no_gpu_comes_the_job_says_so(autoscaler, pairs, raypan, tmp_path):
    autoscaler.gpus_on_offer = 0
    resources.await_cpus(None)
    job = "score", "-m", probes.save(probes.Device, tmp_path / "model"), "-i", pairs, "-o", "out"
    job += "--wait-seconds", 1, "--actors", 1
    refusal = raypan(*job, "--device", "gpu", status=1).err
    assert "--device gpu, but the cluster has no GPU, and none came in 1 seconds" in refusal
    assert "Warning: no GPU came in 1 seconds, so the job runs on CPUs" in raypan(*job).err
    assert values(tmp_path / "out") == [probes.ON_A_CPU] * 160
    assert {each["state"] for each in ray.util.placement_group_table().values()} == {"REMOVED"}


def test_training_gets_gpus_from_zero(autoscaler, caplog):
    with pytest.raises(UserError, match="device=gpu, but the cluster has no GPU"):
        WorkerSpec.for_training(training(device="gpu", wait_seconds=0))
    with caplog.at_level(logging.INFO, "raypan"):
        spec = WorkerSpec.for_training(training())
    assert "Asking the autoscaler for 1 GPU(s)" in caplog.text
    assert spec == WorkerSpec(count=2, threads=1, gpu=True)
    spec.check("train.workers")
    assert not WorkerSpec.for_training(training(device="cpu")).gpu


def test_offloading_gives_adamw_most_of_a_gpus_cores(autoscaler):
    autoscaler.gpus_on_offer = 1
    assert WorkerSpec.for_training(training(offload="optimizer")) == WorkerSpec(1, 2, gpu=True)
    assert WorkerSpec.for_training(training()).threads == 1
    assert WorkerSpec.for_training(training(offload="optimizer", threads=1)).threads == 1


def test_training_gives_an_autoscaler_its_usual_time_when_the_gpus_are_busy(autoscaler):
    settings = training(device="gpu")
    spec = WorkerSpec.for_training(settings)
    with ExitStack() as other_job:
        assert other_job.enter_context(autoscaling.requested([{"GPU": 1}] * 2)).wait(60)
        with patch.object(resources.log, "info", side_effect=lambda _: other_job.close()) as said:
            spec.check("train.workers", settings.wait_seconds)
    assert "Waiting up to 600 seconds" in said.call_args.args[0]
