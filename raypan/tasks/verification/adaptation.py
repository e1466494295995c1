"""Gives a verifier a reference: chooses the usable texts, and fits their statistics."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from safetensors.numpy import save

from raypan.core import data_profile
from raypan.core.ensemble import packed
from raypan.core.metadata import Adaptation, ModelMetadata
from raypan.core.model import WEIGHTS
from raypan.core.predictor import Predictor
from raypan.tasks.verification import adapted_member, population
from raypan.tasks.verification.evidence import novelty, reference, shipped
from raypan.tasks.verification.evidence.adapted_base import BOILERPLATE, AdaptedSettings
from raypan.tasks.verification.evidence.network import Network
from raypan.tasks.verification.evidence.novelty import MOST_TEXTS
from raypan.tasks.verification.evidence.reference import WIDEST, Reference
from raypan.tasks.verification.models.adapted import REFERENCE, Adapted
from raypan.tasks.verification.screen import Screen
from raypan.tasks.verification.stylometry.ngram_model import ngram_files
from raypan.text import passages
from raypan.text.folding import folded
from raypan.text.repairs import repaired
from raypan.text.traits import refuse_table
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of, isin_sorted, key_of
from raypan.utils.notices import TextCode

log = logging.getLogger(__name__)

FEWEST_TEXTS, ENOUGH_TEXTS, ENOUGH_AUTHORS = 10, 50, 10
READ = WIDEST * 5 // 4  # Characters of a reference text. Cleaning takes some of them away.

_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE = 3, 0.01
_SETTINGS = AdaptedSettings(name="adapted")


def adapted(predictor: Predictor, texts: Sequence[str], authors: Sequence[str | None]) -> Predictor:
    """Return a model that judges pairs against these texts, which are in random order."""
    digest, given = digest_of(sorted(map(key_of, texts))), len(texts)
    texts = [repaired(text[:READ]) for text in texts]
    rows, boilerplate = _without_copies(texts)
    texts = [passages.without(texts[row], boilerplate) for row in rows]
    authors = [authors[row] for row in rows]
    screen = Screen.fit(texts, _SETTINGS.shortest)
    rows = _usable(texts, screen, given)[:MOST_TEXTS]
    texts, authors = [texts[row] for row in rows], [authors[row] for row in rows]
    found = _fitted(predictor, texts, _numbered(authors), screen, boilerplate)
    assert found.metadata.adaptation
    known = {"authors": len(set(authors) - {None}), "hash": digest}
    facts = found.metadata.adaptation.model_copy(update=known)
    trials = population.trials(found, texts, authors)
    return replace(found, metadata=found.metadata.replace(adaptation=facts, population=trials))


def among(predictor: Predictor, texts: Sequence[str]) -> Predictor | None:
    """Return a model whose reference is the repaired texts at hand, if they are enough."""
    texts = [text[:READ] for text in sorted(set(texts), key=key_of)[: 2 * MOST_TEXTS]]
    texts = [texts[row] for row in passages.distinct(map(passages.sketch, texts))]
    screen = Screen.fit(texts[:MOST_TEXTS], _SETTINGS.shortest)
    texts = [text for text in texts if not screen.refusal(text)][:MOST_TEXTS]
    if len(texts) < novelty.FEWEST_TEXTS:
        return None
    return _fitted(predictor, texts, None, screen, np.empty(0, np.uint64))


def _fitted(
    predictor: Predictor,
    texts: Sequence[str],
    authors: np.ndarray | None,
    screen: Screen,
    boilerplate: np.ndarray,
) -> Predictor:
    """Build the adapted model. Without `authors`, as numbers, it takes no member."""
    model = predictor.model
    weights = bytes(model.files[WEIGHTS]) if model.weighs_evidence else shipped.weights()
    fitted, statistics = Reference.fit(list(map(folded, texts)))
    ngram_weights = Network.load(weights).ngram_weights(statistics)
    arrays = fitted.arrays() | {
        "ngram_weights": ngram_weights.astype(np.float32),
        "style_words": reference.style_words(fitted, statistics),
    }
    member = None
    if authors is not None:
        member = adapted_member.choose(predictor, fitted, ngram_weights, texts, authors)
    arrays |= member.arrays() if member else {}
    files = {
        **packed([member.predictor] if member else []),
        **ngram_files(screen, int(fitted.lengths[1]), fitted.vocabulary),
        BOILERPLATE: save({"shingles": boilerplate}),
        REFERENCE: save({name: np.ascontiguousarray(each) for name, each in arrays.items()}),
        WEIGHTS: weights,
    }
    base = predictor.metadata.adaptation
    name = base.model if base else model.settings.name
    metadata = ModelMetadata(
        adaptation=Adaptation(model=name, share=member.share if member else 0.0, texts=len(texts)),
        published=predictor.metadata.published,
        profile=data_profile.describe_texts(texts, list(map(len, texts))),
    )
    new = Adapted(_SETTINGS, files, model.runtime)
    return Predictor(predictor.task, new, new.own_calibration(), metadata)


def _without_copies(texts: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """Return the rows of the texts that are no near-copies, and those texts' boilerplate.

    A text that is only boilerplate and a few lines of its own is no copy, so the passages that a
    quarter of the texts have do not count.
    """
    shingles = list(map(passages.unique_shingles, texts))
    common = passages.boilerplate(shingles, max(_BOILERPLATE_TEXTS, len(texts) / 4))
    rows = passages.distinct(
        passages.sketch(passages.without(text, common))
        if isin_sorted(own, common).any()
        else passages.sampled(own)
        for text, own in zip(texts, shingles, strict=True)
    )
    fewest = max(_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE * len(rows))
    return rows, passages.boilerplate([shingles[row] for row in rows], fewest)


def _usable(texts: Sequence[str], screen: Screen, given: int) -> list[int]:
    refusals = [screen.refusal(text) or refuse_table(text) for text in texts]
    rows = [row for row, refusal in enumerate(refusals) if not refusal]
    example = next(filter(None, refusals), TextCode.NEAR_COPY()) if len(rows) < given else None
    left = f"{given - len(rows):,} of the {given:,} cannot be used: one {example}"
    if len(rows) < FEWEST_TEXTS:
        raise UserError(
            f"too few reference texts: adapting takes at least {FEWEST_TEXTS} different ones, and"
            f" 200 do well. {left if example else f'There are {len(rows)}'}"
        )
    if example:
        log.warning(f"reference texts: {left}")
    if len(rows) < ENOUGH_TEXTS:
        log.warning(f"{len(rows)} reference texts give cautious answers. 200 do better")
    if len(rows) > MOST_TEXTS:
        log.info(f"Using {MOST_TEXTS} of the reference texts")
    return rows


def _numbered(authors: Sequence[str | None]) -> np.ndarray:
    names = [f"named {name}" if name else f"text {row}" for row, name in enumerate(authors)]
    distinct, numbers = np.unique(names, return_inverse=True)
    if len(distinct) == 1:
        raise UserError(
            "the reference texts are all by one author, and must show how people differ"
        )
    if len(distinct) < ENOUGH_AUTHORS:
        log.warning(f"{len(distinct)} reference authors give cautious answers. 40 do better")
    return np.asarray(numbers)
