"""The seeded sample of pairs that a baseline fits on, however large the corpus."""

import numpy as np

from raypan.corpus.corpus import Corpus
from raypan.errors import UserError
from raypan.seeds import stream


def fitting_sample(corpus: Corpus, count: int, seed: int) -> Corpus:
    sample = corpus.sample(count, stream(seed, "fitting sample"))
    same = int(np.count_nonzero(sample.labels))
    if same in (0, len(sample)):
        hint = ". Raise model.sample" if len(sample) < len(corpus) else ""
        raise UserError(
            f"fitting takes pairs of both kinds, but {same} of the {len(sample)} training pairs"
            f" that it read have one author{hint}"
        )
    return sample
