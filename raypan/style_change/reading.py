"""Style-change input: PAN's folders of problem-N.txt and truth-problem-N.json."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from raypan.corpus import fields, lines
from raypan.corpus.records import Record, Source
from raypan.errors import BadRecord, NoLabels, UserError
from raypan.mapping import chunks
from raypan.storage import Uri

PROBLEM = re.compile(r"problem-(.+)\.txt(?:\.gz)?", re.IGNORECASE)
TRUTH = re.compile(r"truth-problem-(.+)\.json", re.IGNORECASE)
_SPLIT = re.compile(r"(?:^|[-_])(train|training|validation|test)$", re.IGNORECASE)
_FILES_IN_A_PIECE = 1024


@dataclass(frozen=True)
class Problem:
    id: str  # "problem-7", or "LEVEL/problem-7" where the input has levels.
    text: Uri | None
    truth: Uri | None


def units(text: str) -> list[str]:
    """Lines, by LF alone: a lone CR is no boundary, and line ends after the last unit add none."""
    return [unit.removesuffix("\r") for unit in text.rstrip("\r\n").split("\n")]


def find(source: Source) -> list[Problem]:
    """The problems of one folder, or of one folder for each level."""
    root = source.uri.existing()
    if not root.is_folder():
        match = PROBLEM.fullmatch(root.name) or TRUTH.fullmatch(root.name)
        if match is None:
            raise UserError(f"{root}: expected a folder of problem-N.txt files, or one of them")
        return [
            each
            for each in _problems(root.parent, root.parent.files(), "")
            if each.id == f"problem-{match[1]}"
        ]
    folders = defaultdict(list)
    for path in source.files or root.files(recursive=True):
        folder, _, name = path.rpartition("/")
        if (PROBLEM.fullmatch(name) or TRUTH.fullmatch(name)) and not path.startswith("__MACOSX"):
            folders[folder].append(name)
    if not folders:
        raise UserError(f"{root}: holds no problem-N.txt files")
    if "" in folders:
        return _problems(root, folders[""], "")
    levels = defaultdict(list)
    for folder in folders:
        above, _, last = folder.rpartition("/")
        levels[above.rpartition("/")[2] if _SPLIT.search(last) else last].append(folder)
    found = []
    for level, options in levels.items():
        chosen = [each for each in options if source.split and each.lower().endswith(source.split)]
        if len(chosen or options) > 1:
            names = ", ".join(options)
            raise UserError(f"{root}: holds several splits ({names}). Name one, or add --split")
        folder = (chosen or options)[0]
        found += _problems(root / folder, folders[folder], f"{level}/" if level else "")
    return found


def _problems(folder: Uri, names: Sequence[str], prefix: str) -> list[Problem]:
    texts, truths = (
        {match[1]: folder / name for name in names if (match := pattern.fullmatch(name))}
        for pattern in (PROBLEM, TRUTH)
    )
    stems = sorted(texts.keys() | truths.keys(), key=lambda stem: (len(stem), stem))
    return [Problem(f"{prefix}problem-{stem}", texts.get(stem), truths.get(stem)) for stem in stems]


def read_changes(file: Uri) -> list[int]:
    content = file.read_json()
    changes = content.get("changes") if isinstance(content, dict) else None
    if not isinstance(changes, list) or any(change not in (0, 1) for change in changes):
        line = _line_of_changes(file)
        raise UserError(
            f'{file}:{line}: "changes" must be a list of 0 and 1, not {fields.shown(changes)}'
        )
    return [int(change) for change in changes]


def misfit(file: Uri, changes: int, boundaries: int, other: object) -> str:
    return (
        f'{file}:{_line_of_changes(file)}: "changes" has {changes} values,'
        f" but {other} has {boundaries} boundaries"
    )


def _line_of_changes(file: Uri) -> int:
    content = file.read()
    return content[: max(content.find(b'"changes"'), 0)].count(b"\n") + 1


@dataclass(frozen=True)
class Documents:
    """A `Piece` of problems."""

    problems: Sequence[Problem]
    encoding: str
    labelled: bool

    def records(self) -> Iterator[tuple[int, Record | BadRecord]]:
        for position, problem in enumerate(self.problems, 1):
            try:
                yield position, self._read(problem)
            except BadRecord as error:
                yield position, error

    def where(self, position: int) -> str:
        return str(self.problems[position - 1].text)

    def _read(self, problem: Problem) -> Record:
        assert problem.text
        record = Record(problem.id, units(lines.read_text(problem.text, self.encoding)))
        if self.labelled:
            if problem.truth is None:
                raise BadRecord(f"no labels: truth-{problem.id.rpartition('/')[2]}.json is missing")
            record.labels = read_changes(problem.truth)
            count = len(record.texts)
            if len(record.labels) != count - 1:
                blank = sum(not unit.strip() for unit in record.texts)
                detail = f" (between {count} lines{f', {blank} of them blank' if blank else ''})"
                raise UserError(
                    misfit(problem.truth, len(record.labels), count - 1, problem.text) + detail
                )
        return record


def pieces(source: Source, labelled: bool) -> list[Documents]:
    problems = find(source)
    for problem in problems:
        if labelled and problem.text is None:
            raise UserError(f"{problem.truth}: its document, {problem.id}.txt, is missing")
    present = [problem for problem in problems if problem.text]
    if not present:
        raise UserError(f"{source.uri}: holds no problem-N.txt files")
    if labelled and not any(problem.truth for problem in present):
        first = present[0]
        name = first.id.rpartition("/")[2]
        raise NoLabels(f"{first.text}: no labels: truth-{name}.json is missing")
    return [
        Documents(some, source.encoding, labelled) for some in chunks(present, _FILES_IN_A_PIECE)
    ]
