"""`python -m benchmarks.candidates MODEL TEXTS` tries the rules of `raypan compare`.

TEXTS is a JSONL file of `text`, `author` and `work`. Each text is questioned twice: with its author
among the candidates, and without. A candidate has three known texts, none from the questioned work.
"""

import json
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import numpy as np
from tabulate import tabulate

from raypan.core.calibration import Calibration
from raypan.scoring.questions.comparison import combined, verdict_on
from raypan.tracking.loader import load_model
from raypan.utils.hashing import seeded_rng

_KNOWN = 3
_OUTCOMES = {
    "present": ("ranked first", "named", "another named", "ruled out"),
    "absent": ("ruled out", "another named"),
}


def probabilities(model: str, texts: list[str]) -> tuple[np.ndarray, Calibration]:
    """Of every pair of texts, and the band that they are without."""
    predictor = load_model(model)[0]
    embedder, count = predictor.model.embedder(), len(texts)
    assert embedder, "this takes a model that embeds each text alone"
    pairs = np.indices((count, count)).reshape(2, -1).T
    raw = embedder.compare(embedder.embed(embedder.encode_texts(texts)), pairs)
    values = predictor.calibration.model_copy(update={"band": None}).apply(raw)
    return values.reshape(count, count), Calibration(band=predictor.calibration.band)


def trials(values: np.ndarray, band: Calibration, rows: list[dict], candidates: int) -> list[str]:
    authors, works = (np.array([row[key] for row in rows]) for key in ("author", "work"))
    rng, counts = seeded_rng("candidates", candidates), Counter()
    for row, case in ((row, case) for row in range(len(rows)) for case in _OUTCOMES):
        names = list(rng.permutation(np.setdiff1d(authors, authors[row]))[:candidates])
        if case == "present":
            names[0] = authors[row]
        known = [np.flatnonzero((authors == name) & (works != works[row])) for name in names]
        joint = [combined(values[row, rng.permutation(own)[:_KNOWN]].tolist()) for own in known]
        verdict, is_first = verdict_on(joint, band), names[np.argmax(joint)] == authors[row]
        counts[case, "ranked first"] += is_first
        if verdict == "same author":
            counts[case, "named" if is_first else "another named"] += 1
        elif verdict != "undecided":
            counts[case, "ruled out"] += 1
    return [f"{counts[c, each] / len(rows):.1%}" for c, own in _OUTCOMES.items() for each in own]


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.candidates")
    parser.add_argument("model")
    parser.add_argument("texts", type=Path)
    arguments = parser.parse_args()
    rows, table = list(map(json.loads, arguments.texts.read_bytes().splitlines())), []
    for size in 21_000, 3_000:
        values, band = probabilities(arguments.model, [row["text"][:size] for row in rows])
        table += [[f"{size:,}", count, *trials(values, band, rows, count)] for count in (1, 5, 20)]
    outcomes = [f"{case}: {each}" for case, own in _OUTCOMES.items() for each in own]
    print(tabulate(table, ["Characters", "Candidates", *outcomes], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
