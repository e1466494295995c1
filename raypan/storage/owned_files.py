"""Which files of a folder raypan can show that it wrote.

A result is raypan's if one of raypan's manifests lists its checksum. Older manifests may lack
checksums, and then size and content decide. Temporary files are known by the hash in their names.
"""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of

Owned = dict[str, str]  # By its path in the folder, each file's checksum.

MANIFEST = "_manifest.json"
SCORING = ".scoring"
WITHDRAWN = f"{SCORING}/withdrawn.json"
WRITTEN = "_written.json"
PREPARING = ".preparing"
_CARD = "MODEL_CARD.md"
PAGES = tuple(f"pages/{name}" for name in (_CARD, "validation.html", "test.html", "example.html"))

_DRAFT, _SCRATCH = r"\.[0-9a-f]{32}\.draft", r"\.work-[0-9a-f]{12}"
_TRAINING = r"\.(?:job|training)-[0-9a-f]{12}"
_SHARDS = r"model-[0-9a-f]{16}"
TRAINING_WORK = re.compile(f"{_TRAINING}|{_DRAFT}")
CHECKPOINT = re.compile(r"step-\d{8,}-[0-9a-f]{6}")
WORK = re.compile(  # Matches the path of any temporary file of a running job.
    rf"(^|/)({_DRAFT}$|{_SCRATCH}/|{_TRAINING}/"
    rf"|\.scoring/(withdrawn\.json$|\.owner$|input/[0-9a-f]{{16}}/|draft-[0-9a-f]{{12}}/|(\d+/)?{_SHARDS}/))"
)

_ANSWER = re.compile(
    r"(answers|matches)\.(jsonl|csv|parquet)|vectors\.parquet|_(rejects|left_out)\.jsonl"
    r"|([^/.][^/]*/)?solution-problem-[^/]+\.json"
)
_IN_CHECKPOINT = re.compile(
    rf"((weights|best)(-\d+)?|moments-\d+)\.safetensors|(best|checkpoint)\.json|{_DRAFT}"
)
_IN_CORPUS = re.compile(r"(records|texts)/(kept-)?(\d+-\d{6}(-\d{5})?|pairs-\d{5})\.parquet")
_PAGE_END = re.compile(rb"Made by raypan [^<]+</footer>\s*</body>\s*</html>\s*\Z")
_LARGEST_RECORD = 2**30


def checksum(content: bytes) -> str:
    return f"{key_of(content):016x}"


def checksum_of(file: Uri) -> str | None:
    """`checksum` of a file of any size. None if it is not a file."""
    digest = xxhash.xxh3_64()
    try:
        if not file.entry().is_file:
            return None
        with file.stream() as content:
            while block := content.read(2**20):
                digest.update(block)
    except FileNotFoundError:
        return None
    return f"{digest.intdigest() >> 1:016x}"


def json_object(file: Uri) -> dict[str, Any]:
    """Empty unless the file holds a JSON object: a user's file may have a manifest's name."""
    try:
        content = file.read_json() if 0 < (file.entry().size or 0) < _LARGEST_RECORD else {}
    except (FileNotFoundError, UserError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def note(before: Owned, coming: Owned, own: str = WRITTEN) -> dict[str, Any]:
    """The record written before files are replaced. It accepts their old and their new content."""
    names = sorted({*before, *coming} - {own})
    checksums = {
        name: sorted({each[name] for each in (before, coming) if name in each}) for name in names
    }
    return {"files": names, "checksums": checksums}


def noted(folder: Uri, name: str) -> Owned:
    """Return the files that match the `note` of this name, and that note."""
    record = json_object(folder / name)
    if record.keys() != {"files", "checksums"} or not isinstance(record["checksums"], dict):
        return {}
    inside = record["checksums"].keys() & folder.listing(recursive=True).keys()
    return _matching(present(folder, list(inside)), record) | present(folder, [name])


def drafts(folder: Uri) -> list[str]:
    """Return the files in this folder that a killed job was in the middle of writing."""
    return [name for name in folder.children() if re.fullmatch(_DRAFT, name)]


def manifest(folder: Uri) -> dict[str, Any]:
    """That of `score`, `search` or `embed`. Empty if there is none, or if it is another tool's."""
    found = json_object(folder / MANIFEST)
    is_ours = {"raypan", "scores", "records", "rejects", "bytes"} <= found.keys()
    return found if is_ours and found.get("format") == 1 and _lists_answers(found) else {}


def answers(folder: Uri) -> Owned:
    """What `score`, `search` or `embed` wrote, the manifest too."""
    withdrawn, listed = json_object(folder / WITHDRAWN), manifest(folder)
    found = present(folder, [MANIFEST] if listed else [])
    if _lists_answers(withdrawn):
        there = present(folder, withdrawn["files"])
        found |= _matching(there, withdrawn) if "checksums" in withdrawn else there
    there = present(folder, listed.get("files", []))
    entries = {name: (folder / name).entry() for name in there}
    if "checksums" in listed:
        found |= _matching(there, listed)
    elif len(there) < len(listed.get("files", [])):  # Then the total size proves nothing.
        published = (folder / MANIFEST).entry().mtime_ns or 0
        found |= {n: there[n] for n, each in entries.items() if (each.mtime_ns or 0) <= published}
    elif sum(each.size or 0 for each in entries.values()) == listed.get("bytes"):
        found |= there
    return found | {name: there[name] for name, each in entries.items() if not each.size}


def scoring_work(folder: Uri) -> list[str]:
    """What an unfinished `score` keeps."""
    own = _named(folder, SCORING, rf"{_SHARDS}|draft-[0-9a-f]{{12}}|{_DRAFT}")
    withdrawn = [WITHDRAWN] if _lists_answers(json_object(folder / WITHDRAWN)) else []
    owner = [f"{SCORING}/{name}" for name in lock(folder / SCORING)]
    return own + staged_inputs(folder) + withdrawn + owner


def staged_inputs(folder: Uri) -> list[str]:
    return _named(folder, f"{SCORING}/input", "[0-9a-f]{16}")


def nightly_work(folder: Uri, batch: int) -> list[str]:
    return _named(folder, f"{SCORING}/{batch}", f"(drafts)?{_SCRATCH}|{_SHARDS}")


def other_vectors(folder: Uri, used: Uri) -> list[str]:
    """What a nightly search has kept there for other models, and for other known tables."""
    models = {name for name in folder.children() if re.fullmatch(_SHARDS, name)}
    own = _named(folder, model := used.parent.name, "known-[0-9a-f]{16}")
    return sorted({*models, *own} - {model, f"{model}/{used.name}"})


def training(folder: Uri) -> Owned:
    """What `train` wrote, except its checkpoints."""
    model, written = json_object(folder / "model/raypan.json"), json_object(folder / WRITTEN)
    inside = [f"model/{name}" for name in (folder / "model").listing(recursive=True)]
    there = present(folder, ["metrics.json", "settings.json", "split.json", *PAGES, *inside])
    ours = set(_matching(there, written))
    if {"format", "raypan", "task", "files"} <= model.keys() and isinstance(model["files"], dict):
        listed = {f"model/{name}": each for name, each in model["files"].items()}
        ours |= {"model/raypan.json", *_matching(there, {"checksums": listed})}
    if not isinstance(written.get("checksums"), dict):
        return {n: there[n] for n in (ours | _by_content(folder, there, ours)) & there.keys()}
    return {name: there[name] for name in ours} | present(folder, [WRITTEN])


def _by_content(folder: Uri, there: Owned, ours: set[str]) -> set[str]:
    """Recognises the files of a training output that has no record of checksums."""
    metrics, found = json_object(folder / "metrics.json"), set()
    if {"task", "run", "settings", "data", "status", "store"} <= metrics.keys():
        found.add("metrics.json")
    if {"seed", "method", "fraction", "validation"} <= json_object(folder / "split.json").keys():
        found.add("split.json")
        settings = json_object(folder / "settings.json")
        if {"task", "model", "data", "train", "tracking", "overwrite"} <= settings.keys():
            found.add("settings.json")
    card, copy = f"model/{_CARD}", f"pages/{_CARD}"
    if "model/raypan.json" in ours and there.get(copy, there.get(card)) == there.get(card):
        found |= {card, copy}  # A user may have added to one of the two.
    elif "metrics.json" in found and copy in metrics.get("pages", ()):
        found.add(copy)
    return found | {name for name in PAGES if is_page(folder / name)}


def checkpoint(folder: Uri) -> list[str]:
    """raypan's files in a checkpoint's folder."""
    return list(filter(_IN_CHECKPOINT.fullmatch, folder.listing()))


def lock(folder: Uri) -> list[str]:
    file = folder / ".owner"
    is_short = 0 < (file.entry().size or 0) < 100
    return [file.name] if is_short and re.fullmatch(_TRAINING.encode(), file.read()) else []


def sweep(folder: Uri) -> list[str]:
    is_ours = {"format", "run", "axes"} <= json_object(folder / "sweep.json").keys()
    return ["sweep.json"] if is_ours else []


def is_of_corpus(name: str) -> bool:
    return name in ("_corpus.json", "index.parquet", PREPARING) or bool(_IN_CORPUS.fullmatch(name))


def unfinished_corpus(folder: Uri) -> set[str]:
    if (folder / PREPARING).entry().size != 0:
        return set()
    ours = {PREPARING, *filter(_IN_CORPUS.fullmatch, folder.listing(recursive=True))}
    try:
        columns = pq.read_schema((folder / "index.parquet").open()).names
    except (OSError, pa.ArrowException):
        return ours
    return ours | ({"index.parquet"} if columns == ["key", "file", "group", "length"] else set())


def is_page(file: Uri) -> bool:
    if not (size := file.entry().size):
        return False
    with file.open() as content:
        return bool(_PAGE_END.search(content.read_at(min(size, 200), max(size - 200, 0))))


def _lists_answers(record: Mapping[str, Any]) -> bool:
    names = record.get("files")
    return isinstance(names, list) and all(
        isinstance(name, str) and (name == MANIFEST or _ANSWER.fullmatch(name)) for name in names
    )


def present(folder: Uri, names: list[str]) -> Owned:
    """The checksums of those files that exist. Links are never raypan's."""
    files = (name for name in names if not (folder / name).is_link())
    return {name: each for name in files if (each := checksum_of(folder / name))}


def _matching(there: Owned, record: Mapping[str, Any]) -> Owned:
    """A record has one checksum for a file, or a list."""
    given = record["checksums"] if isinstance(record.get("checksums"), dict) else {}
    lists = {name: each if isinstance(each, list) else [each] for name, each in given.items()}
    return {name: each for name, each in there.items() if each in lists.get(name, ())}


def _named(folder: Uri, inner: str, pattern: str) -> list[str]:
    return [
        f"{inner}/{name}" for name in (folder / inner).children() if re.fullmatch(pattern, name)
    ]
