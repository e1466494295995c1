"""The measures of a search: how often it ranks the right account first, and whom it flags."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import format_of, inspect_table, open_table
from raypan.corpus.records import Source
from raypan.evaluation.bootstrap import Estimate, Figures, resamples
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)

_MATCHES, _TRUTH = ("id", "rank", "score", "match"), ("id", "candidate")
_RESULT = re.compile(r"matches\.(jsonl|csv|parquet)|date=[^/]+/batch-\d+\.parquet")
_DEPTH = 8
_Z = 1.96  # Standard errors on each side of a 95% interval.


class Match(NamedTuple):
    id: str
    rank: int
    candidate: str | None
    score: float | None
    match: bool
    reason: str | None


class _Outcome(NamedTuple):
    """How the search did on one new account."""

    has_author: bool
    rank: float  # Of its best right candidate; infinite if none is listed.
    score: float  # Of its first candidate if that is right, or of a stranger's best.
    flagged_right: bool
    flagged_wrong: bool


def files_of(answers: Uri) -> list[Uri]:
    """Return the files of a search or a nightly search, oldest first. Other answers have none."""
    files = [answers.existing()]
    if answers.is_folder():
        names = filter(_RESULT.fullmatch, answers.files(recursive=True))
        files = sorted((answers / name for name in names), key=lambda each: each.name)
    if not files or not format_of(files[0].name):
        return []
    return files if inspect_table(files[0], [_MATCHES], Source(answers)).shape else []


def read_matches(file: Uri) -> Iterator[Match]:
    """Yield the rows of a file that a search wrote."""

    def typed(cell: str) -> str:
        return fields.as_typed(cell) if format_of(file.name) == "csv" else cell

    def parse(row: Row) -> Match:
        # Not `fields.name`: a search by an earlier release may have names that it refuses.
        id_, candidate, reason = (
            typed(fields.optional_tag(row, column) or "") or None
            for column in ("id", "candidate", "reason")
        )
        rank, score = int(_number(row, "rank")), _number(row, "score") if candidate else None
        is_match = bool(fields.label(row, "match"))
        return Match(id_ or fields.name(row, "id"), rank, candidate, score, is_match, reason)

    return (each for each, _, _ in open_table(file, [_MATCHES], Source(file)).parsed(parse))


def evaluate(truth: Source, files: list[Uri], false_alarms: float, details: bool) -> dict[str, Any]:
    """Measure a search against its truth. An account in several files is taken from the last."""
    right, found = _read_truth(truth), dict[str, list[Match]]()
    for file in files:
        own: dict[str, list[Match]] = {}
        for row in read_matches(file):
            own.setdefault(normalize("NFC", row.id), []).append(row)
        found |= own
    if not right.keys() & found.keys():
        raise UserError(f"{truth.uri}: names none of the accounts in {files[0]}")
    if count := len(found.keys() - right.keys()):
        log.warning(
            f"{count:,} of the searched accounts are not in the truth, and are not counted."
            " To count one as a stranger, give it a row with an empty candidate"
        )
    if count := len(right.keys() - found.keys()):
        log.warning(f"{count:,} accounts of the truth were not searched, and count as not flagged")
    result = measures(right, found, false_alarms)
    if details:
        intervals = _intervals(right, found, false_alarms).items()
        result["intervals"] = {key: each for key, each in intervals if result[key] is not None}
    return result


def measures(
    right: dict[str, set[str]], found: dict[str, list[Match]], false_alarms: float
) -> dict[str, Any]:
    """Return the measures of each account's matches. One that they cannot show is None."""
    outcomes = _outcomes(right, found)
    figures = _figures(outcomes, false_alarms, np.ones(len(right)))
    depth = max(row.rank for rows in found.values() for row in rows)
    candidates = {row.candidate for rows in found.values() for row in rows} - {None}
    if depth < min(_DEPTH, len(candidates)):
        figures["recall_at_8"] = np.nan
    accounts = sum(map(bool, right.values()))
    return {
        "accounts": accounts,
        "strangers": len(right) - accounts,
        "top": depth,
        "false_alarms": false_alarms,
        **{key: None if np.isnan(value) else value for key, value in figures.items()},
    }


def _outcomes(right: dict[str, set[str]], found: dict[str, list[Match]]) -> np.ndarray:
    """Return an `_Outcome` in each row. A pair with a `reason` is never flagged or found."""
    outcomes = []
    for id_, wanted in right.items():
        rows = found.get(id_, [])
        flagged = {row.candidate for row in rows if row.match}
        rank = min((row.rank for row in rows if row.candidate in wanted), default=np.inf)
        if wanted:
            rows = [row for row in rows if row.rank == 1 and row.candidate in wanted]
        scores = (row.score for row in rows if row.score is not None and not row.reason)
        flags = bool(flagged & wanted), bool(flagged - wanted)
        outcomes.append(_Outcome(bool(wanted), rank, max(scores, default=-np.inf), *flags))
    return np.array(outcomes, float)


def _figures(outcomes: np.ndarray, false_alarms: float, weights: np.ndarray) -> Figures:
    """A weight counts its account that many times. A figure without accounts is NaN."""
    has_author, ranks, scores, flagged_right, flagged_wrong = outcomes.T
    known, strangers = weights * has_author, weights * (1 - has_author)

    def mean(values: np.ndarray, counts: np.ndarray = known) -> float:
        return float(values @ counts / counts.sum()) if counts.any() else np.nan

    highest_first = np.sort(np.repeat(scores, strangers.astype(int)))[::-1]
    allowed = int(false_alarms * len(highest_first) + 1e-9)
    return {
        "recall_at_1": mean(ranks == 1),
        "recall_at_8": mean(ranks <= _DEPTH),
        "mrr": mean(1 / ranks),
        "found": mean(scores > highest_first[allowed]) if strangers.any() else np.nan,
        "flagged_right": mean(flagged_right),
        "flagged_wrong": mean(flagged_wrong),
        "flagged_strangers": mean(flagged_wrong, strangers),
    }


def _intervals(
    right: dict[str, set[str]], found: dict[str, list[Match]], false_alarms: float
) -> dict[str, list[float]]:
    """Resample whole authors, and find the threshold of `found` anew in each resample.

    A bootstrap has no spread where all accounts agree, so each is widened to Wilson's interval.
    """
    outcomes = _outcomes(right, found)
    estimate = Estimate(partial(_figures, outcomes, false_alarms), outcomes[:, 0])
    authors = np.array([min(wanted, default=f" {id_}") for id_, wanted in right.items()])
    for weights in resamples(np.column_stack([authors, authors])):
        estimate.add(weights)
    intervals, accounts = {}, int(outcomes[:, 0].sum())
    for key, share in estimate.figures.items():
        if not np.isnan(share):
            count = len(right) - accounts if key == "flagged_strangers" else accounts
            ends = [*estimate.interval(key), *_wilson(share, count)]
            intervals[key] = [min(ends), max(ends)]
    return intervals


def _wilson(share: float, count: int) -> list[float]:
    centre = count * share + _Z**2 / 2
    reach = _Z * np.sqrt(count * share * (1 - share) + _Z**2 / 4)
    return list((np.array([centre - reach, centre + reach]) / (count + _Z**2)).clip(0, 1).tolist())


def _read_truth(truth: Source) -> dict[str, set[str]]:
    """Return each new account's right candidates."""
    if truth.uri.is_folder():
        raise UserError(f"{truth.uri}: the truth of a search is one table of id and candidate")

    def parse(row: Row) -> tuple[str, str]:
        id_, candidate = fields.name(row, "id"), fields.optional_name(row, "candidate")
        return normalize("NFC", id_), normalize("NFC", candidate or "")

    right: dict[str, set[str]] = {}
    table = open_table(truth.uri, [_TRUTH], truth)
    table.warn_of_unread(truth.uri)
    for (id_, candidate), _, _ in table.parsed(parse):
        right.setdefault(id_, set()).update([candidate] if candidate else [])
    return right


def _number(row: Row, column: str) -> float:
    number = fields.as_number(value := fields.required(row, column))
    if not np.isfinite(number) or (column == "rank" and number < 1):
        raise BadRecord(f'"{column}" cannot be {fields.shown(value)}')
    return number
