"""The HTML page of an evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raypan.core.task import Task
from raypan.corpus.records import flat
from raypan.evaluation.job import ONE_CLASS, Evaluation
from raypan.evaluation.report import Mistake
from raypan.utils.rendering import render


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
    """Render the page for one system or two. The mistakes shown are those of the first."""
    from raypan.reports import plots

    classes, values = task.classes, [each.values for each in systems]
    has_probabilities = any("ece" in each.report for each in systems)
    ratios = [each.log10_lr for each in systems if each.log10_lr is not None]
    has_ratios = bool(ratios) and all("cllr" in each.report for each in systems)
    return render(
        "reports/evaluation.html",
        one_class=ONE_CLASS if task.gives_ratios and labels.min() == labels.max() else None,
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
    """Render an evaluation, naming each system by the part of its path that the other lacks."""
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
