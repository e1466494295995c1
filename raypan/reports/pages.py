"""The three pages: an evaluation, a comparison and a document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raypan.corpus.records import flat
from raypan.evaluation.evaluate import ONE_CLASS, Evaluation
from raypan.evaluation.mistakes import Mistake
from raypan.predictor import Predictor
from raypan.questions import prose
from raypan.questions.comparison import Comparison
from raypan.questions.segmentation import Segmentation
from raypan.questions.tables import answer, percent, ratio
from raypan.reports.rendering import CLASSES, render
from raypan.task import Task

_SHOWN_CHARACTERS = 20_000


@dataclass(frozen=True)
class System:
    name: str
    values: np.ndarray
    report: Mapping[str, Any]
    log10_lr: np.ndarray | None = None


def evaluation_page(
    task: Task,
    data: str,
    labels: np.ndarray,
    systems: Sequence[System],
    mistakes: Sequence[Mistake],
    paired: Mapping[str, Any] | None = None,
) -> str:
    """Of one system or two. The mistakes are the first's."""
    from raypan.reports import plots

    classes, values = CLASSES[task.name], [each.values for each in systems]
    has_probabilities = any("ece" in each.report for each in systems)
    ratios = [each.log10_lr for each in systems if each.log10_lr is not None]
    has_ratios = bool(ratios) and all("cllr" in each.report for each in systems)
    return render(
        "evaluation.html",
        one_class=ONE_CLASS if task.asks_of_pairs and labels.min() == labels.max() else None,
        tippett=plots.tippett(labels, ratios, classes) if has_ratios else None,
        log_roc=plots.log_roc(labels, ratios) if has_ratios else None,
        task=task,
        data=data,
        classes=classes,
        systems=systems,
        colours=plots.SYSTEMS,
        paired=paired,
        mistakes=mistakes,
        roc=plots.roc(labels, values) if labels.min() != labels.max() else None,
        reliability=plots.reliability(labels, values, classes[1]) if has_probabilities else None,
        by_class=[plots.by_class(labels, each, classes) for each in values],
    )


def evaluation_page_of(found: Evaluation, data: str, name: str, rival: str = "") -> str:
    """A system is named by what tells its path from the other's."""
    paths = [each.removesuffix("/answers.jsonl").split("/") for each in (name, rival or name)]
    while min(map(len, paths)) > 1 and paths[0][0] == paths[1][0]:
        paths = [each[1:] for each in paths]
    name, rival = map("/".join, paths)
    systems = [System(name, found.scores.values, found.report, found.scores.likelihood_ratios())]
    if found.rival:
        report, ratios = found.report_on(found.rival), found.rival.likelihood_ratios()
        systems.append(System(rival, found.rival.values, report, ratios))
    labels = flat(found.records, "labels")
    return evaluation_page(found.task, data, labels, systems, found.mistakes, found.paired)


def comparison_page(
    predictor: Predictor, result: Comparison, text: str, nearest: str, truth: str | None = None
) -> str:
    """`nearest` is the known text that the result's features are from."""
    return render(
        "comparison.html",
        result=result,
        texts=[_reflowed(text), _reflowed(nearest)],
        truth=truth,
        band=predictor.calibration.band or (0.5, 0.5),
        model=predictor.model.settings.name,
        answer=answer,
        ratio=ratio,
    )


def document_page(
    predictor: Predictor, result: Segmentation, truth: Sequence[int] | None = None
) -> str:
    from raypan.reports import plots

    lines = np.array([each.line for each in result.boundaries])
    values = np.array([each.probability for each in result.boundaries])
    return render(
        "document.html",
        result=result,
        truth=truth,
        overview=plots.boundaries(lines, values, result.threshold) if len(lines) else None,
        model=predictor.model.settings.name,
        percent=percent,
    )


def _reflowed(text: str) -> str:
    shown = text[:_SHOWN_CHARACTERS]
    paragraphs = (each.text for each in prose.paragraphs(shown, prose.reading_of(shown)))
    return "\n\n".join(paragraphs) + " …" * (len(shown) < len(text))
