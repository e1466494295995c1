"""This module draws large inputs from a small corpus. Each is made once in the work folder."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from raypan.utils.hashing import seeded_rng

PAN_LARGE = 275_565  # Pairs in PAN 2020's large training set.


def texts_of(split: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (split / "texts.jsonl").read_bytes().splitlines()]


@contextmanager
def making(place: Path) -> Iterator[Path]:
    draft = place.with_name("draft")
    draft.mkdir(exist_ok=True)
    yield draft
    draft.rename(place)


def id_pairs(split: Path, work: Path, count: int) -> Path:
    folder = work / f"ids-{count}"
    if not folder.exists():
        names = [json.dumps(each["id"]) for each in texts_of(split)]
        drawn = seeded_rng("ids", count).integers(len(names), size=(count, 2))
        with making(folder) as draft, (draft / "pairs.jsonl").open("w") as file:
            for number, (first, second) in enumerate(drawn):
                file.write(
                    f'{{"id": "p{number}", "id1": {names[first]}, "id2": {names[second]}}}\n'
                )
    return folder / "pairs.jsonl"


def pan_pairs(split: Path, work: Path, count: int, distinct: bool = False) -> Path:
    """Write PAN's two files. With `distinct`, texts start at random places, and none recurs."""
    folder = work / f"{'distinct' if distinct else 'pairs'}-{count}"
    if folder.exists():
        return folder
    texts, rng, by_author = texts_of(split), seeded_rng("pairs"), defaultdict(list)
    for each in texts:
        by_author[each["author"]].append(each)

    def shown(text: str, number: int) -> str:
        start = rng.integers(len(text))
        return f"{text[start:]} {number} {text[:start]}" if distinct else text

    with (
        making(folder) as draft,
        (draft / "pairs.jsonl").open("w") as pairs,
        (draft / "truth.jsonl").open("w") as truth,
    ):
        for number in range(count):
            first = texts[rng.integers(len(texts))]
            others = by_author[first["author"]] if number % 2 else texts
            two, id_ = (first, others[rng.integers(len(others))]), {"id": f"p{number}"}
            authors, topics = ([each[key] for each in two] for key in ("author", "topic"))
            both = [shown(each["text"], number) for each in two]
            print(json.dumps(id_ | {"fandoms": topics, "pair": both}), file=pairs)
            print(json.dumps(id_ | {"same": len({*authors}) == 1, "authors": authors}), file=truth)
    return folder


def short_pairs(split: Path, work: Path, count: int, characters: int) -> Path:
    """Write unlabelled pairs in which no text recurs."""
    folder = work / f"short-{count}-{characters}"
    if not folder.exists():
        prose = " ".join(each["text"] for each in texts_of(split))
        starts = seeded_rng("short", count).integers(len(prose) - characters, size=(count, 2))
        with making(folder) as draft, (draft / "pairs.jsonl").open("w") as file:
            for number, two in enumerate(starts.tolist()):
                both = [f"{prose[at : at + characters]} {number} {n}" for n, at in enumerate(two)]
                print(json.dumps({"id": f"p{number}", "pair": both}), file=file)
    return folder / "pairs.jsonl"


def first_pairs(whole: Path, work: Path, count: int) -> Path:
    folder = work / f"{whole.name}-first-{count}"
    if not folder.exists():
        with making(folder) as draft:
            for name in "pairs.jsonl", "truth.jsonl":
                with (whole / name).open("rb") as source, (draft / name).open("wb") as sink:
                    sink.writelines(islice(source, count))
    return folder
