"""Style-change input: PAN's folders of problem-N.txt and truth-problem-N.json."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from raypan.corpus.reading import fields, split_names
from raypan.corpus.reading.input_splits import Files
from raypan.corpus.reading.inventory import Inventory, NothingToRead, ReadReport
from raypan.corpus.records import InputSplit, Record, Source
from raypan.storage import lines
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.tasks.style_change.formats.editions import AUTHORS, Edition
from raypan.utils.errors import BadRecord, NoLabels, UserError
from raypan.utils.notices import DocumentCode
from raypan.utils.pipeline import chunks

PROBLEM = re.compile(r"problem-(.+)\.txt(?:\.gz|\.bz2|\.zst)?", re.IGNORECASE | re.DOTALL)
TRUTH = re.compile(r"truth-problem-(.+)\.json", re.IGNORECASE | re.DOTALL)
_EXPECTED = "problem-N.txt file"
NOT_A_PROBLEM = f"is not a {_EXPECTED}"
_SPLIT = re.compile(r"(?:^|[-_])(train|training|validation|test)$", re.IGNORECASE)
_FILES_IN_A_SPLIT = 1024


@dataclass(frozen=True)
class Problem:
    id: str  # "problem-7", or "LEVEL/problem-7" where the input has levels.
    file: Uri | None
    truth: Uri | None


def units(text: str, separator: str = "\n") -> list[str]:
    """Split a text at LF alone: a lone CR is no boundary, and line ends at the end add none."""
    return text.rstrip("\r\n").replace("\r\n", "\n").split(separator)


def edition(source: Source, problems: Sequence[Problem]) -> Edition:
    """Return the edition of PAN that these problems are from."""
    truth = next((each.truth for each in problems if each.truth), None)
    return Edition.of(source, (each.id for each in problems), truth)


def find(source: Source, inventory: Inventory) -> list[Problem]:
    """Find the problems of one folder, or of one folder for each level."""
    if inventory.is_one_file:
        return _one_problem(source, inventory)
    folders = defaultdict(list)
    for path in inventory.files:
        folder, _, name = path.rpartition("/")
        if PROBLEM.fullmatch(name) or TRUTH.fullmatch(name):
            folders[folder].append(path)
    if not folders:
        raise inventory.refusal(f"holds no {_EXPECTED}s", NOT_A_PROBLEM)
    levels = defaultdict(list)
    for folder in folders:
        above, _, last = folder.rpartition("/")
        levels[above.rpartition("/")[2] if _SPLIT.search(last) else last].append(folder)
    found, is_flat = [], "" in folders
    for level, options in levels.items():
        folder = "" if "" in options else _chosen(source, options)
        for other in set(options) - {folder}:
            reason = split_names.other_split(source) if folder else "is in a set of its own"
            inventory.skip(folders[other], reason, is_usual=bool(folder))
        found += _problems(inventory, folders[folder], f"{level}/" if level else "")
    if is_flat or not any(_SPLIT.search(each.rpartition("/")[2]) for each in folders):
        split_names.check_absent_split(source, [])
    return found


def _one_problem(source: Source, inventory: Inventory) -> list[Problem]:
    file = source.uri
    match = PROBLEM.fullmatch(file.name) or TRUTH.fullmatch(file.name)
    if match is None:
        raise UserError(f"{file}: expected a folder of {_EXPECTED}s, or one of them")
    other = TRUTH if match.re is PROBLEM else PROBLEM
    beside = (own for name in file.parent.children() if (own := other.fullmatch(name)))
    for name in [own[0] for own in beside if own[1] == match[1]][:1]:
        inventory.files[name] = file.parent / name
    return _problems(inventory, list(inventory.files), "")


def _chosen(source: Source, options: list[str]) -> str:
    """Return the one of a level's folders that is in the requested split."""
    names = {each: each.rpartition("/")[2] for each in options}
    split = source.split
    chosen = [
        each for each in options if split and split_names.fits(_last_word(names[each]), split)
    ]
    chosen = chosen or [each for each in options if names[each] == split]
    if not chosen and any(map(_SPLIT.search, names.values())):
        split_names.check_absent_split(source, list(map(_last_word, names.values())))
    if len(chosen or options) > 1:
        listed = ", ".join(options)
        raise UserError(f"{source.uri}: holds several splits ({listed}). Name one, or add --split")
    return (chosen or options)[0]


def _last_word(name: str) -> str:
    return match[1] if (match := _SPLIT.search(name)) else ""


def _problems(inventory: Inventory, paths: Sequence[str], prefix: str) -> list[Problem]:
    texts, truths = dict[str, str](), dict[str, str]()
    for path in paths:
        name = path.rpartition("/")[2]
        match = PROBLEM.fullmatch(name) or TRUTH.fullmatch(name)
        assert match
        if (first := (texts if match.re is PROBLEM else truths).setdefault(match[1], path)) != path:
            raise UserError(f"{inventory.files[path]}: is the same problem as {first}")
    stems = sorted(texts.keys() | truths.keys(), key=lambda stem: (len(stem), stem))
    files = inventory.files
    return [
        Problem(
            printable(f"{prefix}problem-{stem}"),
            files[texts[stem]] if stem in texts else None,
            files[truths[stem]] if stem in truths else None,
        )
        for stem in stems
    ]


def read_report(
    inventory: Inventory, problems: Sequence[Problem], texts: bool, truths: bool
) -> ReadReport:
    """Return the report of a job that reads the documents, their labels, or both."""
    names = {file: name for name, file in inventory.files.items()}
    for each in problems:
        for file, is_read, kind in (each.file, texts, "a document"), (each.truth, truths, "labels"):
            if file and is_read:
                inventory.take(names[file])
            elif file:
                inventory.skip([names[file]], f"holds {kind}", is_usual=True)
    solutions = [name for name in inventory.files if "/solution-problem-" in f"/{name}"]
    inventory.skip(solutions, "holds answers", is_usual=True)
    return inventory.close(NOT_A_PROBLEM)


def read_changes(file: Uri) -> list[int]:
    """Read a truth or solution file's label for each boundary."""
    content = lines.read_json(file)
    content = content if isinstance(content, dict) else {}
    changes, authors = content.get("changes"), content.get(AUTHORS)
    if changes is None and isinstance(authors, list):
        changes = [before != after for before, after in pairwise(authors)]
    if not isinstance(changes, list) or any(change not in (0, 1) for change in changes):
        line = _line_of_changes(file)
        raise UserError(
            f'{file}:{line}: "changes" must be a list of 0 and 1, not {fields.shown(changes)}'
        )
    return [int(change) for change in changes]


def mismatch(file: Uri, changes: int, boundaries: int, other: object) -> str:
    """Return the message for a file with the wrong number of labels."""
    return (
        f'{file}:{_line_of_changes(file)}: "changes" has {changes} values,'
        f" but {other} has {boundaries} boundaries"
    )


def _line_of_changes(file: Uri) -> int:
    content = file.read()
    return content[: max(content.find(b'"changes"'), 0)].count(b"\n") + 1


def _read(problem: Problem, encoding: str, labelled: bool, separator: str) -> Record:
    assert problem.file
    record = Record(problem.id, units(lines.read_text(problem.file, encoding), separator))
    if not labelled:
        if separator == "\n" and "" in record.texts[1:]:
            record.caveat = DocumentCode.BLANK_LINES()
        return record
    if problem.truth is None:
        raise BadRecord(f"no labels: truth-{problem.id.rpartition('/')[2]}.json is missing")
    record.labels, count = read_changes(problem.truth), len(record.texts)
    if len(record.labels) != count - 1:
        blank = sum(not unit.strip() for unit in record.texts)
        detail = f" (between {count} lines{f', {blank} of them blank' if blank else ''})"
        cause = mismatch(problem.truth, len(record.labels), count - 1, problem.file)
        raise UserError(cause + detail)
    return record


def input_splits(source: Source, labelled: bool, problems: list[Problem]) -> list[InputSplit]:
    """Check that the problems are complete, and group their files into splits."""
    for problem in problems:
        if labelled and problem.file is None:
            raise UserError(f"{problem.truth}: its document, {problem.id}.txt, is missing")
    present = [problem for problem in problems if problem.file]
    if not present:
        raise NothingToRead.of_file(source.uri, f"holds no {_EXPECTED}s")
    if labelled and not any(problem.truth for problem in present):
        first = present[0]
        name = first.id.rpartition("/")[2]
        raise NoLabels(f"{first.file}: no labels: truth-{name}.json is missing")
    separator = edition(source, present).separator
    read = partial(_read, encoding=source.encoding, labelled=labelled, separator=separator)
    return [Files(some, read) for some in chunks(present, _FILES_IN_A_SPLIT)]
