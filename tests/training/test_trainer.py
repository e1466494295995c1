import logging

import numpy as np
import pytest

from raypan.core.metrics import gives_one_answer
from raypan.core.model import WEIGHTS
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.storage.uri import Uri
from raypan.training import events
from raypan.utils import progress
from tests import backbones
from tests.training import workers

STUCK = ["train.learning_rate=1e-9", "train.max_steps=12", "train.warmup=0"]
WATCHFUL = ["collapse.check_every=2", "collapse.patience=2"]


def only(kind, told):
    return [event for event in told if isinstance(event, kind)]


@pytest.fixture
def run(on_two_workers, tmp_path, tiny_bert):
    def run(*overrides):
        job = workers.job_of(
            tmp_path, "style-change/nli", f"model.backbone={tiny_bert}", *overrides
        )
        first, second = on_two_workers(workers.loop, job)
        assert not second
        return job, first

    return run


@pytest.mark.parametrize("truncation", ["transition", "longest-first"])
@pytest.mark.parametrize("kind", ["bert", "roberta", "deberta-v2", "big_bird"])
def test_the_papers_encoders_train_save_and_score(kind, truncation, run, tmp_path):
    job, told = run(
        f"model.backbone={backbones.tiny(kind, tmp_path / kind)}",
        f"model.truncation={truncation}",
        f"train.warmup={0.1 * (truncation == 'transition')}",
        *("model.max_tokens=48", "train.zero_stage=3", "train.max_steps=3"),
    )
    weights = (job.scratch / WEIGHTS).read()
    assert weights != job.model.files[WEIGHTS]
    model = type(job.model)(job.model.settings, {**job.model.files, WEIGHTS: weights})
    Predictor(job.task, model).save(Uri.of(tmp_path / "model"))
    scores = Predictor.load(Uri.of(tmp_path / "model")).score(job.sets.validation.read())
    assert len(scores.values) == len(job.sets.validation.labels)
    np.testing.assert_allclose(told[-1].raw["validation"].values, scores.values, atol=1e-6)


def test_the_best_checkpoint_is_kept(run):
    job, told = run("train.learning_rate=5e-3", "train.max_steps=60", "train.validate_every=10")
    figures = {each.step: each.measures["f1_score"] for each in only(events.Validated, told)}
    assert list(figures) == [10, 20, 30, 40, 50, 60]
    assert len(set(figures.values())) > 1
    end = told[-1]
    assert end.summary["best_step"] == max(figures, key=figures.get)
    final = job.task.measures(job.sets.validation.labels, end.raw["validation"])
    assert final["f1_score"] == max(figures.values())


def test_a_long_validation_shows_the_time_left(run, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    job, told = run("train.max_steps=1")
    scored = only(events.Scored, told)
    assert scored == [events.Scored(0, 1), events.Scored(1, 1)]
    assert events.leaves_nothing_to_save(scored[0])
    reporter = events.Reporter(None, job.task, {})
    with caplog.at_level(logging.INFO, "raypan"):
        for event in *scored, *(events.Scored(done, 3) for done in range(4)):
            reporter.handle(event)
    assert caplog.messages == ["Scored batches 1/3", "Scored batches 2/3, 0:00:00 left"]


def test_the_seed_decides_the_weights_with_dropout_on(run):
    def weights(seed):
        return (run("train.max_steps=3", f"seed={seed}")[0].scratch / WEIGHTS).read()

    assert weights(1) == weights(1) != weights(2)


def test_the_worst_workers_wait_for_data_is_reported(on_two_workers, tmp_path, tiny_bert):
    overrides = f"model.backbone={tiny_bert}", "train.max_steps=4", "train.log_every=1"
    job = workers.job_of(tmp_path, "style-change/nli", *overrides)
    told = on_two_workers(workers.loop, job, workers.slow_on_one)[0]
    first, *later = (each.curves["data_wait"] for each in only(events.Stepped, told))
    assert first == 0 < told[-1].summary["data_wait"] < max(later) < 1
    assert min(later) > 0.02
    assert told[-1].summary["first_batch_seconds"] >= 1


@pytest.mark.parametrize(("action", "steps"), [("warn", 12), ("stop", 4)])
def test_a_collapse_is_seen_early(action, steps, run):
    told = run(*STUCK, *WATCHFUL, f"collapse.action={action}")[1]
    assert only(events.Diverged, told) == [events.Diverged("collapsed", 4)]
    assert told[-1].summary["steps"] == steps


def test_a_collapsed_run_restarts_at_a_lower_rate(run):
    told = run(*STUCK, *WATCHFUL, "collapse.action=restart", "collapse.rate_factor=0.5")[1]
    assert [each.lr for each in only(events.Started, told)] == [1e-9, 5e-10, 2.5e-10]
    assert told[-1].summary["restarts"] == 2


@pytest.mark.parametrize("stage", range(4))
def test_a_diverged_run_stops_and_keeps_finite_weights(stage, run):
    told = run("train.learning_rate=1e30", "train.max_steps=50", f"train.zero_stage={stage}")[1]
    (diverged,), end = only(events.Diverged, told), told[-1]
    assert (diverged.status, end.non_finite) == ("non-finite", True)
    assert diverged.step < 10
    assert np.isfinite(end.raw["validation"].values).all()


def test_a_diverged_run_recovers_by_restarting(run):
    rates = "train.learning_rate=1e30", "collapse.rate_factor=1e-33", "collapse.restarts=1"
    end = run(*rates, "train.max_steps=6", "collapse.action=restart")[1][-1]
    assert not end.non_finite
    assert end.summary["learning_rate"] == pytest.approx(1e-3)


@pytest.mark.parametrize(("strays", "expected"), [(0, True), (5, True), (50, False)])
def test_a_few_stray_answers_do_not_hide_a_collapse(strays, expected):
    values = np.where(np.arange(1000) < strays, 0.9, 0.4)
    assert gives_one_answer(np.arange(1000) % 2, Scores(values, ())) == expected
