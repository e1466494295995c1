"""The measures of a search: how often it ranks the right account first, and whom it flags."""

import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from tabulate import tabulate

from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.tables import format_of, inspect_table, open_table
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)

_MATCHES, _TRUTH = ("id", "rank", "score", "match"), ("id", "candidate")
_RESULT = re.compile(r"matches\.(jsonl|csv|parquet)|date=[^/]+/batch-\d+\.parquet")
_DEPTH = 8
_LABELS = {
    "accounts": "New accounts whose author is known",
    "strangers": "New accounts whose author is not (strangers)",
    "recall_at_1": "Right account ranked first",
    "recall_at_8": f"Right account in the first {_DEPTH}",
    "mrr": "Mean reciprocal rank",
    "found": "Found, with {:g}% of the strangers flagged",
    "flagged_right": "Found at the search's own threshold",
    "flagged_wrong": "Matched there with a wrong account, of those with a known author",
    "flagged_strangers": "Strangers flagged there",
}


class Match(NamedTuple):
    id: str
    rank: int
    candidate: str | None
    score: float | None
    match: bool
    reason: str | None


def files_of(answers: Uri) -> list[Uri]:
    """The files of `search`, or of a nightly search, oldest first. Other answers have none."""
    files = [answers.existing()]
    if answers.is_folder():
        names = filter(_RESULT.fullmatch, answers.files(recursive=True))
        files = sorted((answers / name for name in names), key=lambda each: each.name)
    if not files or not format_of(files[0].name):
        return []
    return files if inspect_table(files[0], [_MATCHES], Source(answers)).shape else []


def read_matches(file: Uri) -> Iterator[Match]:
    def name(row: Row, column: str) -> str | None:
        cell = fields.optional_tag(row, column)
        return fields.as_typed(cell) if cell and format_of(file.name) == "csv" else cell

    for piece in open_table(file, [_MATCHES], Source(file)).slices:
        for position, row in piece.rows():
            try:
                if isinstance(row, BadRecord):
                    raise row
                id_, candidate = name(row, "id") or fields.name(row, "id"), name(row, "candidate")
                rank, score = (
                    int(_number(row, "rank")),
                    _number(row, "score") if candidate else None,
                )
                is_match = bool(fields.label(row, "match"))
            except BadRecord as error:
                raise UserError(f"{piece.where(position)}: {error}") from None
            yield Match(id_, rank, candidate, score, is_match, name(row, "reason"))


def evaluate(truth: Source, files: list[Uri], false_alarms: float) -> dict[str, Any]:
    """An account that a later file has again is taken from that one."""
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
    return measures(right, found, false_alarms)


def measures(
    right: dict[str, set[str]], found: dict[str, list[Match]], false_alarms: float
) -> dict[str, Any]:
    """A figure that nothing shows is None. A pair with a `reason` is never flagged or found."""
    ranks, hits, strangers = [], [], []
    flags: dict[str, list[bool]] = {key: [] for key in _LABELS if key.startswith("flagged")}
    for id_, wanted in right.items():
        rows = found.get(id_, [])
        flagged = {row.candidate for row in rows if row.match}
        usable = [(row, row.score) for row in rows if row.score is not None and not row.reason]
        if wanted:
            ranks.append(min((row.rank for row in rows if row.candidate in wanted), default=np.inf))
            first = (score for row, score in usable if row.rank == 1 and row.candidate in wanted)
            hits.append(next(first, -np.inf))
            flags["flagged_right"].append(bool(flagged & wanted))
            flags["flagged_wrong"].append(bool(flagged - wanted))
        else:
            strangers.append(max((score for _, score in usable), default=-np.inf))
            flags["flagged_strangers"].append(bool(flagged))
    allowed = int(false_alarms * len(strangers) + 1e-9)
    is_found = [hit > bar for bar in sorted(strangers, reverse=True)[allowed:][:1] for hit in hits]
    depth = max(row.rank for rows in found.values() for row in rows)
    has_all = len({row.candidate for rows in found.values() for row in rows} - {None}) <= depth
    return {
        "accounts": len(ranks),
        "strangers": len(strangers),
        "top": depth,
        "false_alarms": false_alarms,
        "recall_at_1": _mean([rank == 1 for rank in ranks]),
        "recall_at_8": _mean([rank <= _DEPTH for rank in ranks if depth >= _DEPTH or has_all]),
        "mrr": _mean([1 / rank for rank in ranks]),
        "found": _mean(is_found),
        **{key: _mean(each) for key, each in flags.items()},
    }


def in_words(result: dict[str, Any]) -> str:
    def shown(value: float | None) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"

    rate = 100 * result["false_alarms"]
    rows = [(label.format(rate), shown(result[key])) for key, label in _LABELS.items()]
    return tabulate(rows, tablefmt="plain", colalign=("left", "right"), disable_numparse=True)


def _read_truth(truth: Source) -> dict[str, set[str]]:
    """Each new account's right candidates."""
    if truth.uri.is_folder():
        raise UserError(f"{truth.uri}: the truth of a search is one table of id and candidate")
    right: dict[str, set[str]] = {}
    for piece in open_table(truth.uri, [_TRUTH], truth).slices:
        for position, row in piece.rows():
            if isinstance(row, BadRecord) or not (id_ := fields.optional_tag(row, "id")):
                cause = row if isinstance(row, BadRecord) else '"id" is missing'
                raise UserError(f"{piece.where(position)}: {cause}")
            own = right.setdefault(normalize("NFC", id_), set())
            own |= {normalize("NFC", fields.optional_tag(row, "candidate") or "")} - {""}
    return right


def _number(row: Row, column: str) -> float:
    value = fields.required(row, column)
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        number = np.nan
    if not np.isfinite(number) or (column == "rank" and number < 1):
        raise BadRecord(f'"{column}" cannot be {fields.shown(value)}')
    return number


def _mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
