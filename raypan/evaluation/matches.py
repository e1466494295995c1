"""The measures of a search: how often it ranks the right account first, and whom it flags."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from raypan.corpus import kept
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import format_of, inspect_table, open_table
from raypan.corpus.records import Source
from raypan.evaluation.bootstrap import Estimate, Figures, paired, resamples
from raypan.evaluation.false_alarms import share, threshold_for
from raypan.evaluation.slices import by_value
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)

_MATCHES, _TRUTH = ("id", "rank", "score", "match"), ("id", "candidate")
_RESULT = re.compile(r"matches\.(jsonl|csv|parquet)|date=[^/]+/batch-\d+\.parquet")
_DEPTH = 8
_SHOWN = 10  # Mistakes.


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


def evaluate(
    truth: Source,
    files: list[Uri],
    false_alarms: float,
    details: bool,
    rival: list[Uri] | None = None,
) -> dict[str, Any]:
    """Measure a search against its truth, and perhaps against a `rival` search.

    The columns in the truth's `keep` are those to slice by.
    """
    right, groups = _read_truth(truth)
    found = _read_search(files, right, truth.uri)
    result = measures(right, found, false_alarms)
    outcomes = _outcomes(right, found)
    authors = np.array([min(wanted, default=f" {id_}") for id_, wanted in right.items()])
    clusters = np.column_stack([authors, authors])  # An author's accounts are resampled together.
    if details or groups:
        parts = _with_intervals(outcomes, clusters, false_alarms, groups, _unknown(result))
        result["intervals"] = parts.pop("")["intervals"]
        result |= {"slices": parts} if groups else {}
    if details:
        result["mistakes"] = _worst_mistakes(right, found)
    if rival:
        theirs = _read_search(rival, right, truth.uri)
        other = measures(right, theirs, false_alarms)
        if other["top"] != result["top"]:
            log.warning(
                f"one search lists {result['top']} candidates and the other {other['top']},"
                " which favours the longer list in the mean reciprocal rank"
            )
        first = partial(_figures, outcomes, false_alarms)
        second = partial(_figures, _outcomes(right, theirs), false_alarms)
        tests = paired(first, second, outcomes[:, 0], clusters)
        unknown = _unknown(result) | _unknown(other)
        result["against"] = {key: test for key, test in tests.items() if key not in unknown}
    return result


def _unknown(result: dict[str, Any]) -> set[str]:
    return {key for key, value in result.items() if value is None}


def _read_search(files: list[Uri], right: Collection[str], truth: Uri) -> dict[str, list[Match]]:
    """Return each account's matches. An account in several files is taken from the last."""
    found: dict[str, list[Match]] = {}
    for file in files:
        own: dict[str, list[Match]] = {}
        for row in read_matches(file):
            own.setdefault(normalize("NFC", row.id), []).append(row)
        found |= own
    if not found.keys() & right:
        raise UserError(f"{truth}: names none of the accounts in {files[0]}")
    if count := len(found.keys() - right):
        log.warning(
            f"{files[0]}: {count:,} of the searched accounts are not in the truth, and are not"
            " counted. To count one as a stranger, give it a row with an empty candidate"
        )
    if count := len(right - found.keys()):
        log.warning(
            f"{files[0]}: {count:,} accounts of the truth were not searched,"
            " and count as not flagged"
        )
    return found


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


def _figures(
    outcomes: np.ndarray, false_alarms: float, weights: np.ndarray, mask: np.ndarray | int = 1
) -> Figures:
    """A weight counts its account that many times. A figure without accounts is NaN.

    A `mask` picks the accounts to measure, and the threshold of `found` still follows from all.
    """
    has_author, ranks, scores, flagged_right, flagged_wrong = outcomes.T
    known, strangers = weights * has_author * mask, weights * (1 - has_author)
    found = np.nan
    if strangers.any():
        found = share(scores > threshold_for(scores, strangers, false_alarms), known)
    return {
        "recall_at_1": share(ranks == 1, known),
        "recall_at_8": share(ranks <= _DEPTH, known),
        "mrr": share(1 / ranks, known),
        "found": found,
        "flagged_right": share(flagged_right, known),
        "flagged_wrong": share(flagged_wrong, known),
        "flagged_strangers": share(flagged_wrong, strangers * mask),
    }


def _with_intervals(
    outcomes: np.ndarray,
    clusters: np.ndarray,
    false_alarms: float,
    groups: Mapping[str, np.ndarray],
    unknown: set[str],
) -> dict[str, dict[str, Any]]:
    """Return the figures of each group, and under "" of all accounts, with their intervals.

    The threshold of `found` is set anew in each resample.
    """
    has_author, masks = outcomes[:, 0], {"": np.ones(len(outcomes), bool), **groups}
    estimates = {
        name: Estimate(partial(_figures, outcomes, false_alarms, mask=mask), has_author)
        for name, mask in masks.items()
    }
    for weights in resamples(clusters):
        for estimate in estimates.values():
            estimate.add(weights)
    parts = {}
    for name, estimate in estimates.items():
        accounts, size = int(has_author[masks[name]].sum()), int(masks[name].sum())
        part: dict[str, Any] = {"accounts": accounts, "strangers": size - accounts}
        intervals = {}
        for key, value in estimate.figures.items():
            part[key] = None if key in unknown or np.isnan(value) else value
            if part[key] is not None:
                count = part["strangers" if key == "flagged_strangers" else "accounts"]
                intervals[key] = estimate.share_interval(key, count)
        parts[name] = part | {"intervals": intervals}
    return parts


def _worst_mistakes(
    right: dict[str, set[str]], found: dict[str, list[Match]]
) -> list[dict[str, Any]]:
    """Return the wrong pairs that were called a match, the highest scores first."""
    wrong = [
        {"id": row.id, "candidate": row.candidate, "score": row.score, "right": sorted(wanted)}
        for id_, wanted in right.items()
        for row in found.get(id_, ())
        if row.match and row.score is not None and row.candidate not in wanted
    ]
    return sorted(wrong, key=itemgetter("score"), reverse=True)[:_SHOWN]


def _read_truth(truth: Source) -> tuple[dict[str, set[str]], dict[str, np.ndarray]]:
    """Return each new account's right candidates, and the accounts' masks by the kept columns."""
    if truth.uri.is_folder():
        raise UserError(f"{truth.uri}: the truth of a search is one table of id and candidate")

    def parse(row: Row) -> tuple[str, str]:
        candidate = fields.optional_name(row, "candidate")
        return fields.name(row, "id"), normalize("NFC", candidate or "")

    right, spelled = dict[str, set[str]](), dict[str, str]()
    table = open_table(truth.uri, [_TRUTH], truth)
    table.warn_of_unread(truth.uri)
    for (given, candidate), _, _ in table.parsed(parse):
        spelled.setdefault(id_ := normalize("NFC", given), given)
        right.setdefault(id_, set()).update([candidate] if candidate else [])
    if not truth.keep:
        return right, {}
    kept.check_columns(truth.uri, truth.keep, [table], flag="--by")
    return right, by_value(kept.by_id([table], truth.keep, list(spelled.values())))


def _number(row: Row, column: str) -> float:
    number = fields.as_number(value := fields.required(row, column))
    if not np.isfinite(number) or (column == "rank" and number < 1):
        raise BadRecord(f'"{column}" cannot be {fields.shown(value)}')
    return number
