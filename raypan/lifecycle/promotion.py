"""Moving an alias to a model that is no worse than its current holder, and rolling back."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from raypan.cluster.mappers import open_mapper
from raypan.core.metrics import auc, cllr, gives_one_answer
from raypan.core.predictor import Predictor
from raypan.core.scores import Scores
from raypan.core.task import Task
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.scoring.scorer import Scorer
from raypan.storage.uri import Uri
from raypan.tracking import location
from raypan.tracking.loader import load_model
from raypan.tracking.registry import Alias
from raypan.tracking.run import Run
from raypan.utils.errors import UserError, suggestion
from raypan.utils.pipeline import Mapper, map_locally

log = logging.getLogger(__name__)

_RANKING = "auc_unbanded"  # Of the likelihood ratios, which a band of non-answers does not flatten.
_COSTS = ("cllr",)
_NOTABLE = 0.01  # A difference of two AUCs.


@dataclass(frozen=True)
class Promotion:
    """What became of an alias, and the measures that decided it."""

    decision: Literal["promoted", "refused", "unchanged", "rolled back"]
    reason: str
    alias: str
    candidate: str
    holder: str | None  # Before the decision.
    measures: dict[str, dict[str, float]] = field(default_factory=dict)
    data: str | None = None
    measure: str | None = None  # The one that decided.


def alias_of(model: str, name: str, tracking_uri: str | None) -> Alias:
    """Return the alias of this name on the registered model that `model` is a version of."""
    if not (found := re.match(r"models:/([^/@]+)", model)):
        raise UserError(f"-m {model}: only a registered model, models:/NAME…, can hold an alias")
    return Alias(location.existing(tracking_uri), found[1], name)


def promote(
    model: str,
    alias: Alias,
    source: Source,
    local: bool,
    scratch: Uri | None,
    experiment: str,
    measure: str | None = None,
    trust_remote_code: bool = False,
) -> Promotion:
    """Measure a model and the alias's holder as `evaluate` does, and move the alias if no worse."""
    holder = alias.holder()
    candidate, exact = load_model(model, alias.uri, trust_remote_code)
    held = alias.version(holder) if holder else None
    known = _measures(candidate.task, np.arange(2), Scores(np.array([0.25, 0.75]), ()))
    if measure and measure not in known:
        raise UserError(
            f"--measure: {candidate.task.name} has no {measure!r}. {suggestion(measure, known)}"
        )
    if exact == held:
        return Promotion("unchanged", "it holds the alias already", str(alias), exact, held)
    models = {"candidate": candidate}
    if held:
        models["holder"] = load_model(held, alias.uri, trust_remote_code)[0]
    measure = measure or default_measure(list(models.values()))
    with Run.start(alias.uri, experiment, f"promote {alias}", "promote") as run:
        run.params({"alias": alias, "candidate": exact, "holder": held, "input": source.uri})
        run.params({"measure": measure})
        run.uses(candidate)
        status = candidate.metadata.status
        verdict = Promotion("refused", f"its training ended as {status}", str(alias), exact, held)
        if status == "ok":
            with _mapper_and_scratch(local, scratch) as (mapper, folder):
                verdict = _compare(verdict, models, measure, source, mapper, folder)
        if verdict.decision == "promoted":
            alias.give(holder, exact.rpartition("/")[2], run.id)
        return _recorded(verdict, run)


def default_measure(models: Sequence[Predictor]) -> str:
    """Return the measure that judges these models fairly.

    PAN's `overall` rewards a lucky threshold or band, and can prefer a model that ranks far worse.
    Cllr judges both the ranking and the odds, so it is for models whose odds are meant as such,
    and for one model under two calibrations. For other verifiers only the ranking counts.
    """
    first = models[0]
    if not first.task.gives_ratios:
        return first.task.headline
    is_one_model = len(models) > 1 and all(
        (each.model.settings, each.model.files) == (first.model.settings, first.model.files)
        for each in models
    )
    return "cllr" if is_one_model or all(each.is_calibrated for each in models) else _RANKING


def roll_back(alias: Alias, experiment: str) -> Promotion:
    """Move the alias back to the version that held it before the last promotion."""
    holder = alias.holder()
    if not holder or not (earlier := alias.earlier(holder)):
        raise UserError(f"{alias}: no earlier promotion left a version to go back to")
    back, held = alias.version(earlier[-1]), alias.version(holder)
    with Run.start(alias.uri, experiment, f"roll back {alias}", "promote") as run:
        run.params({"alias": alias, "candidate": back, "holder": held})
        alias.move(holder, earlier[-1], earlier[:-1], run.id)
        reason = f"it held the alias before {held}"
        return _recorded(Promotion("rolled back", reason, str(alias), back, held), run)


def _compare(
    verdict: Promotion,
    models: dict[str, Predictor],
    measure: str,
    source: Source,
    mapper: Mapper,
    scratch: Uri,
) -> Promotion:
    task = models["candidate"].task
    if any(each.task.name != task.name for each in models.values()):
        raise UserError(f"{verdict.candidate} and {verdict.holder} are for different tasks")
    stored = task.prepare(source, CorpusBuilder(scratch, mapper), labelled=True)
    corpus = task.with_problems(stored.load(), None, 0)
    data = corpus.fingerprint()  # As training takes it, to tell whether a model has seen this data.
    if everything := task.all_problems(stored):
        corpus = everything
    elif len(corpus) > len(stored):
        log.info(f"Too many texts to score every pair: drew {len(corpus):,}, half by one author")
    labels = corpus.labels
    if not 0 < labels.sum() < len(labels):
        raise UserError(f"{source.uri}: it takes labels of both classes to judge a model")
    scores = {
        role: Scorer(each, mapper).score_corpus(corpus, scratch) for role, each in models.items()
    }
    measures = {role: _measures(task, labels, each) for role, each in scores.items()}
    for role, each in models.items():
        if each.metadata.data.get("train") == data:
            log.warning(f"the {role} trained on this data, which flatters it")
    ours = measures["candidate"][measure]
    if gives_one_answer(labels, scores["candidate"]):
        passes, reason = False, "it has collapsed: it gives one answer on this data"
    elif "holder" in measures:
        theirs = measures["holder"][measure]
        passes = ours <= theirs if measure in _COSTS else ours >= theirs
        reason = f"{measure} {ours:.4f} against {theirs:.4f} for {verdict.holder}"
        reason += ", where lower is better" if measure in _COSTS else ""
    else:
        passes, reason = True, f"{measure} {ours:.4f}, and the alias had no holder"
    if passes and task.gives_ratios:
        if not models["candidate"].is_calibrated:
            log.warning("the candidate is not calibrated, so its scores are not probabilities")
        elif measures["candidate"]["cllr"] > 1:
            log.warning("the candidate's odds mislead on this data. `raypan calibrate` refits them")
        rankings = [each[_RANKING] for each in measures.values()]
        if rankings[0] < rankings[-1] - _NOTABLE:
            log.warning(
                f"the holder ranks pairs better, with an AUC of {rankings[-1]:.3f} against"
                f" {rankings[0]:.3f}. After `raypan calibrate` it may be the better model"
            )
    decision: Literal["promoted", "refused"] = "promoted" if passes else "refused"
    figures: dict[str, Any] = {"measures": measures, "measure": measure, "data": data}
    return replace(verdict, decision=decision, reason=reason, **figures)


def _measures(task: Task, labels: np.ndarray, scores: Scores) -> dict[str, float]:
    found = task.measures(labels, scores)
    if not task.gives_ratios:
        return found
    ratios = scores.likelihood_ratios()
    return found | {"cllr": cllr(labels, ratios), _RANKING: auc(labels, ratios)}


def _recorded(verdict: Promotion, run: Run) -> Promotion:
    for role, measures in verdict.measures.items():
        run.metrics(measures, prefix=f"{role}/")
    run.tags({"decision": verdict.decision, "reason": verdict.reason, "data": verdict.data})
    run.describe(f"{verdict.decision.capitalize()}: {verdict.candidate}: {verdict.reason}.")
    run.json("promotion.json", asdict(verdict))
    return verdict


@contextmanager
def _mapper_and_scratch(local: bool, shared: Uri | None) -> Iterator[tuple[Mapper, Uri]]:
    """Yield the mapper to score with, and a folder that every process there can reach."""
    with ExitStack() as stack:
        mapper = stack.enter_context(open_mapper(local))
        if not local and not shared:
            from raypan.cluster.resources import on_nodes

            if len(on_nodes("CPU")) > 1:
                log.info("Scoring in this process. With --scratch, all the nodes would score")
                mapper = map_locally
        place = shared or Uri.of(stack.enter_context(TemporaryDirectory(prefix="raypan-")))
        yield mapper, stack.enter_context(place.scratch())
