"""Small made-up corpora, whose writers have habits that a model can learn."""

import json
from pathlib import Path

import numpy as np

from raypan.core import catalog
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.storage.uri import Uri
from raypan.utils.hashing import seeded_rng

_WORDS = """the of and to a in that it was he she for on with as at by but not from this had which
they were all we when there been one if would so no more very upon then into some could them than
now only little about must such before never much over shall well after good great old man house
day time way hand eyes night door room water road light thing don't it's can't however perhaps"""
WORDS = _WORDS.split()
MARKS = [".", ",", ";", "?", "!", ":", " -"]


def prose(writer, piece, words=300):
    """Text number `piece` of a writer."""
    habits, rng = seeded_rng("habits", writer), seeded_rng("prose", writer, piece)
    shares = habits.dirichlet(np.full(len(WORDS), 1.5))
    marks = habits.dirichlet(np.ones(len(MARKS)))
    chosen = rng.choice(WORDS, words, p=shares)
    ends = np.where(rng.random(words) < 0.12, rng.choice(MARKS, words, p=marks), "")
    return " ".join(word + end for word, end in zip(chosen, ends, strict=True)).capitalize()


def write_jsonl(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def read_jsonl(file):
    return [json.loads(line) for line in Path(file).read_bytes().splitlines()]


def write_authored(file, writers=range(24), pieces=4, words=300):
    """A table of texts and their authors."""
    rows = [
        {"text": prose(w, n, words), "author": f"w{w}", "work": f"{w}-{n}", "topic": f"t{n % 3}"}
        for w in writers
        for n in range(pieces)
    ]
    return write_jsonl(file, rows)


def write_pairs(folder, count=80, writers=range(24), pieces=4, words=300):
    """PAN's verification files. Every other pair has one author."""
    rng, pairs, truth = seeded_rng("pairs", count), [], []
    for number in range(count):
        first, second = rng.choice(list(writers), 2, replace=False).tolist()
        two = [first, second if number % 2 else first]
        which = rng.choice(pieces, 2, replace=False).tolist()
        texts = [prose(w, n, words) for w, n in zip(two, which, strict=True)]
        pairs.append({"id": f"p{number}", "fandoms": [f"t{n % 3}" for n in which], "pair": texts})
        truth.append(
            {"id": f"p{number}", "same": not number % 2, "authors": [f"w{w}" for w in two]}
        )
    write_jsonl(folder / "pairs.jsonl", pairs)
    write_jsonl(folder / "truth.jsonl", truth)
    return folder


def write_documents(folder, count=20, seed=0, words=25):
    """PAN's style-change files, of one to six paragraphs."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, count + 1):
        rng = seeded_rng("document", seed, number)
        changes = rng.integers(2, size=number % 6)
        writers = (rng.integers(4) + np.cumsum([0, *changes])) % 4
        lengths = rng.integers(words // 2, words * 2, len(writers))
        paragraphs = [
            prose(int(writer), f"{seed}-{number}-{n}", lengths[n])
            for n, writer in enumerate(writers)
        ]
        (folder / f"problem-{number}.txt").write_text("\n".join(paragraphs))
        truth = {"authors": len(set(writers)), "changes": changes.tolist()}
        (folder / f"truth-problem-{number}.json").write_text(json.dumps(truth))
    return folder


def write_seams(folder, count, seed):
    """Documents whose neighbouring paragraphs share four words: at the seam, if nothing changes."""
    folder.mkdir(parents=True)
    for number in range(1, count + 1):
        rng = seeded_rng("seams", seed, number)
        words = rng.choice(list("abcdefghijklmnop"), (4, 6, 6, 5))
        changes = rng.integers(2, size=3).tolist()
        for left, change in enumerate(changes):
            words[left + 1, 2 * change, 1:-1] = words[left, -1 - 2 * change, 1:-1]
        texts = [[" ".join(map("".join, each)) + "." for each in part] for part in words]
        (folder / f"problem-{number}.txt").write_text("\n".join(map(" ".join, texts)))
        (folder / f"truth-problem-{number}.json").write_text(json.dumps({"changes": changes}))
    return folder


def load(task, where, scratch, labelled=True, **source):
    """A corpus, read in this process and staged under `scratch`."""
    builder = CorpusBuilder(Uri.of(scratch))
    return catalog.task(task).prepare(Source(Uri.of(where), **source), builder, labelled).load()
