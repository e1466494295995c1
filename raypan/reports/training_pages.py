"""The model card and HTML pages of a training job, from scores that it has already."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from raypan.analysis import comparison, segmentation
from raypan.analysis.verdicts import KnownText
from raypan.config.settings import Data
from raypan.core.metadata import DatasetFacts
from raypan.core.predictor import CARD, Predictor
from raypan.core.scores import NO_ANSWER, Scores
from raypan.corpus.corpus import Corpus
from raypan.corpus.records import owners, sizes
from raypan.evaluation.report import worst_mistakes
from raypan.reports import evaluation_view
from raypan.reports.comparison_pages import comparison_page
from raypan.reports.segmentation_view import document_page
from raypan.storage.uri import Uri
from raypan.text.prose import Paragraph
from raypan.utils.errors import first_line

log = logging.getLogger(__name__)

_PARAGRAPHS, _CHARACTERS = 12, 50_000  # Of an example.


def documented(
    predictor: Predictor,
    data: Data,
    sets: Mapping[str, Corpus],
    scores: Mapping[str, Scores],
    reports: Mapping[str, Mapping[str, Any]],
) -> tuple[Predictor, dict[str, str]]:
    """Return the predictor with the facts for its card, and each page's text by its path.

    A page that fails gives a warning, so that the model is still saved.
    """
    sources = {name: Uri.of(where) for name in sets if (where := getattr(data, name, None))}
    facts = {
        name: DatasetFacts.of(sets[name], sources.get(name), reports.get(name)) for name in sets
    }
    predictor = replace(predictor, metadata=predictor.metadata.replace(sets=facts))
    example = _comparison if predictor.task.gives_ratios else _document
    makers: dict[str, Callable[[], str]] = {
        f"{name}.html": partial(_evaluation, predictor, name, sets[name], scores[name], report)
        for name, report in reports.items()
    }
    makers["example.html"] = partial(example, predictor, sets["validation"], scores["validation"])
    made = {f"pages/{CARD}": predictor.card()}
    for name, make in makers.items():
        try:
            made[f"pages/{name}"] = make()
        except Exception as error:
            log.warning(f"the page {name} could not be made: {first_line(error)}")
    return predictor, made


def _evaluation(
    predictor: Predictor, name: str, corpus: Corpus, scores: Scores, report: Mapping[str, Any]
) -> str:
    model = predictor.model.settings.name
    system = evaluation_view.System(model, scores.values, report, scores.likelihood_ratios())
    mistakes = worst_mistakes(corpus.records, scores, corpus.store)
    return evaluation_view.evaluation_page(
        predictor.task, f"the {name} set", corpus.labels, [system], mistakes
    )


def _comparison(predictor: Predictor, corpus: Corpus, scores: Scores) -> str:
    """The answered same-author pair with the median score: neither its best nor its worst."""
    rows = np.flatnonzero((corpus.labels == 1) & (scores.values != NO_ANSWER))
    row = rows[np.argsort(scores.values[rows])[len(rows) // 2]] if len(rows) else 0
    (record,) = corpus.read(corpus.records.slice(row, 1))
    text, other = (each[:_CHARACTERS] for each in record.texts)
    value, ratio = float(scores.values[row]), float(scores.likelihood_ratios()[row])
    scored = KnownText("text 2", value, None, ratio)
    result = comparison.of_scored_pair(predictor, "text 1", text, scored, other)
    truth = predictor.task.classes[corpus.labels[row]]
    return comparison_page(predictor, result, text, other, truth)


def _document(predictor: Predictor, corpus: Corpus, scores: Scores) -> str:
    """The beginning of the first document that is long enough to show something."""
    row = int(sizes(corpus.records).clip(max=_PARAGRAPHS // 2).argmax())
    (record,) = corpus.read(corpus.records.slice(row, 1))
    texts = record.texts[:_PARAGRAPHS]
    paragraphs = [Paragraph(n, n, text[:_CHARACTERS]) for n, text in enumerate(texts, 1)]
    values = scores.values[owners(corpus.records) == row][: len(texts) - 1].tolist()
    name = record.id or "example"
    result = segmentation.from_scores(predictor, name, "lines", paragraphs, values)
    return document_page(predictor, result, record.labels)
