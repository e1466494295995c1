"""A run that goes on from a checkpoint, against one that was never interrupted."""

import json
from dataclasses import replace

import numpy as np
import pytest

from raypan.core.model import WEIGHTS
from raypan.storage.stored_file import checksum
from raypan.storage.uri import Uri
from raypan.training import events
from raypan.training.output.checkpoints import RECORD, Checkpoint, Checkpoints
from raypan.utils.errors import UserError
from tests import backbones
from tests.training import workers
from tests.training.test_engine import MODELS, distance, job_for
from tests.training.test_trainer import STUCK, WATCHFUL, only

EVERY_STEP = "train.checkpoint_every=1", "train.keep_checkpoints=99"
TIMINGS = {"data_wait", "first_batch_seconds", "resumed_from"}


def at(job, step):
    (folder,) = (each for each in job.checkpoints.whole() if f"-{step:08}-" in each.name)
    record = (folder / RECORD).read_json()
    return Checkpoint(folder, record["state"], record["files"])


def elsewhere(job, name, **train):
    settings = job.settings.model_copy(
        update={"train": job.settings.train.model_copy(update=train)}
    )
    place = job.scratch / name
    return replace(job, settings=settings, scratch=place, checkpoints=Checkpoints(place))


def outcome(job, told):
    """The last step's weights, moments and best weights, and what becomes the model."""
    summary = {key: value for key, value in told[-1].summary.items() if key not in TIMINGS}
    scores = told[-1].raw["validation"].values.tolist()
    return job.checkpoints.latest().files, checksum((job.scratch / WEIGHTS).read()), summary, scores


def last_weights(job):
    return workers.joined(job.checkpoints.latest().tensors("weights"), job.model)


@pytest.mark.parametrize(
    ("recipe", "stage", "precision"),
    [
        *(("verification/longformer", stage, "fp32") for stage in range(4)),
        ("style-change/nli", 3, "bf16"),
        ("verification/siamese", 2, "fp32"),
    ],
)
def test_a_resumed_run_is_equal_to_the_bit(recipe, stage, precision, on_two_workers, tmp_path):
    kind, own = MODELS[recipe]
    own = [each for each in own if "dropout" not in each]
    own += [f"model.backbone={backbones.tiny(kind, tmp_path / kind)}"] if kind else []
    train = f"train.zero_stage={stage}", f"train.precision={precision}", "train.batch_size=6"
    length = "train.max_steps=7", "train.learning_rate=1e-3", "train.validate_every=4"
    job = workers.job_of(tmp_path, recipe, *own, *train, *length, *EVERY_STEP)
    expected = outcome(job, on_two_workers(workers.loop, job)[0])
    for step in 1, 4:
        again = elsewhere(job, f"from-{step}", checkpoint_every=None)
        told = on_two_workers(workers.resume, again, at(job, step))[0]
        assert told[-1].summary["resumed_from"] == step
        assert outcome(again, told) == expected


def test_the_best_weights_and_the_last_validation_are_not_lost(on_two_workers, tmp_path, tiny_bert):
    short = "train.max_steps=4", "train.validate_every=1", "train.learning_rate=1e-7"
    job = workers.job_of(
        tmp_path, "style-change/nli", f"model.backbone={tiny_bert}", *short, *EVERY_STEP
    )
    whole = on_two_workers(workers.loop, job)[0]
    assert whole[-1].summary["best_step"] < 4
    again = elsewhere(job, "again")
    told = on_two_workers(workers.resume, again, at(job, 4))[0]
    assert only(events.Validated, told) == only(events.Validated, whole)[-1:]
    assert (again.scratch / WEIGHTS).read() == (job.scratch / WEIGHTS).read()
    assert (told[-1].raw["validation"].values == whole[-1].raw["validation"].values).all()


def test_the_collapse_watch_and_the_restarts_go_on(on_two_workers, tmp_path, tiny_bert):
    restarting = *STUCK, *WATCHFUL, "collapse.action=restart", *EVERY_STEP
    job = workers.job_of(tmp_path, "style-change/nli", f"model.backbone={tiny_bert}", *restarting)
    expected = outcome(job, on_two_workers(workers.loop, job)[0])
    assert (expected[2]["restarts"], expected[2]["steps"]) == (2, 12)
    for step in 4, 7:  # Where it gives up, and between two checks after a restart.
        again = elsewhere(job, f"from-{step}")
        assert outcome(again, on_two_workers(workers.resume, again, at(job, step))[0]) == expected


@pytest.mark.parametrize(("before", "after"), [(0, 3), (2, 0), (3, 1)])
def test_it_goes_on_with_other_workers_and_stages(
    before, after, on_two_workers, on_one_worker, tmp_path
):
    """From two workers to one and back, with frozen layers, and with the optimiser's state."""
    job = job_for("verification/longformer", before, tmp_path, *EVERY_STEP)
    on_two_workers(workers.loop, job)
    fewer, more = elsewhere(job, "fewer", zero_stage=after), elsewhere(job, "more")
    on_one_worker(workers.resume, fewer, at(job, 3))
    on_two_workers(workers.resume, more, at(fewer, 5))
    expected, middle = last_weights(job), workers.joined(at(job, 5).tensors("weights"), job.model)
    frozen = [name for name in expected if np.array_equal(expected[name], middle[name])]
    assert frozen
    for weights in map(last_weights, (fewer, more)):
        assert distance(weights, expected) < 2e-3 * distance(middle, expected)
        assert all(np.array_equal(weights[name], expected[name]) for name in frozen)


def test_a_stop_saves_its_step_and_old_checkpoints_go(on_two_workers, tmp_path, tiny_bert):
    often = "train.max_steps=50", "train.checkpoint_every=2", "train.validate_every=50"
    job = workers.job_of(tmp_path, "style-change/nli", f"model.backbone={tiny_bert}", *often)
    (job.checkpoints.new_folder(3) / WEIGHTS).write(b"half")
    assert on_two_workers(workers.stopped, job, 7)[0][-1] == events.Saved(7, stops=True)
    assert sorted(each.name[:13] for each in (tmp_path / "checkpoints").iterdir()) == [
        "step-00000006",
        "step-00000007",
    ]


@pytest.fixture
def two(tmp_path):
    checkpoints = Checkpoints(Uri.of(tmp_path))
    for step in 1, 2:
        folder = checkpoints.new_folder(step)
        (folder / WEIGHTS).write(b"whole")
        Checkpoint(folder, {"step": step}, {WEIGHTS: checksum(b"whole")}).complete()
    assert checkpoints.latest().state["step"] == 2
    return checkpoints, folder


@pytest.mark.parametrize("content", [None, b"who", b"[]"])
@pytest.mark.parametrize("name", [RECORD, WEIGHTS])
def test_a_broken_checkpoint_is_passed_over(name, content, two):
    checkpoints, newest = two
    (newest / name).write(content) if content else (newest / name).remove()
    assert checkpoints.latest().state["step"] == 1


def test_a_checkpoint_of_a_later_format_is_refused(two):
    checkpoints, newest = two
    (newest / RECORD).write(json.dumps({"format": 3}).encode())
    with pytest.raises(UserError, match="newer raypan"):
        checkpoints.latest()
