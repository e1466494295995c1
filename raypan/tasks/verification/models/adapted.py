"""A verifier that judges a pair against reference texts of its kind. `raypan adapt` makes it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from safetensors.numpy import load, save

from raypan.config.settings import Count, ModelSettings
from raypan.core import data_profile
from raypan.core.calibration import Calibration
from raypan.core.ensemble import files_without_weights, packed, unpacked
from raypan.core.model import WEIGHTS, Embedder, Files, Runtime, as_json
from raypan.core.predictor import Predictor
from raypan.core.text import passages
from raypan.core.text.repairs import repaired
from raypan.core.text.traits import is_table
from raypan.tasks.verification import adaptation
from raypan.tasks.verification.adaptation import TRAITS, Population
from raypan.tasks.verification.cleaning import folded
from raypan.tasks.verification.screen import Screen
from raypan.tasks.verification.stylometry import windows
from raypan.tasks.verification.stylometry.ngram_model import SCREEN, VOCABULARY, WINDOW, NgramModel
from raypan.utils.errors import UserError

log = logging.getLogger(__name__)

BOILERPLATE = "boilerplate.safetensors"

FEWEST_TEXTS, ENOUGH_TEXTS, ENOUGH_AUTHORS = 10, 50, 10
_BAND = 0.4, 0.6
_LEAST_READABLE = 0.8  # Of the reference texts, for the model that is adapted.
_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE = 3, 0.01


class AdaptedSettings(ModelSettings):
    shortest: Count = 300
    """A text with fewer characters gets no answer. Short reference texts lower this, to 100."""


class Adapted(NgramModel):
    """It keeps the model that it was adapted from, as a member, if that model's vectors help."""

    Settings = AdaptedSettings
    TRAITS = TRAITS
    made_by = "raypan adapt"

    def __init__(self, settings: Any, files: Files, runtime: Runtime | None = None) -> None:
        super().__init__(settings, files, runtime)
        self.members = [member.on(self.runtime) for member in unpacked(files)]
        self._base = next(map(_embedder, self.members), None)
        self.wants_gpu = any(member.model.wants_gpu for member in self.members)
        self.ignores_case = all(member.model.ignores_case for member in self.members)

    @cached_property
    def _population(self) -> Population:
        return Population.load(self.files[WEIGHTS])

    @cached_property
    def _boilerplate(self) -> np.ndarray:
        return np.asarray(load(self.files[BOILERPLATE])["shingles"])

    def without_weights(self) -> Self:
        return type(self)(self.settings, files_without_weights(self, self.members), self.runtime)

    def repair(self, text: str) -> str:
        return passages.without(repaired(text), self._boilerplate)

    def encode_texts(self, texts: Sequence[str]) -> Any:
        found, sizes = windows.windows(list(map(folded, texts)), self._width)
        as_given, counts = windows.windows(texts, self._width)
        for_base = self._base and (self._base.encode_texts(as_given), counts)
        return self._vocabulary.counts(found), sizes, for_base

    def embed(self, encoded: Any) -> np.ndarray:
        counts, sizes, for_base = encoded
        population, others, rows = self._population, None, []
        if self._base:
            vectors = self._base.vectors(self._base.embed(for_base[0]))
            others = windows.pooled(population.centred(vectors), for_base[1])
        for texts, own in windows.groups(sizes):
            beside = None if others is None else others[texts]
            rows.append(population.rows(population.embed(counts[own], sizes[texts], beside)))
        return np.concatenate(rows)

    def compare(self, vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return self._population.probabilities(vectors, pairs)

    def terms(self, texts: Sequence[str]) -> np.ndarray:
        return np.asarray(self._population.space.transform(self._vocabulary.counts(texts)).prod(0))


def adapted(predictor: Predictor, texts: Sequence[str], authors: Sequence[str | None]) -> Predictor:
    """`texts` are distinct, and in random order."""
    settings, name = AdaptedSettings(name="adapted"), predictor.model.settings.name
    bases = [predictor]
    if isinstance(predictor.model, Adapted):
        bases, name = predictor.model.members, predictor.about["adaptation"]["model"]
    texts = [repaired(text[: 2 * windows.LONGEST]) for text in texts]
    fewest = max(_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE * len(texts))
    boilerplate = passages.boilerplate(texts, fewest)
    texts = [passages.without(text, boilerplate) for text in texts]
    screen = Screen.fit(texts, settings.shortest)
    rows = _usable(texts, screen)
    texts, authors = [texts[row] for row in rows], [authors[row] for row in rows]
    canonical = list(map(folded, texts))
    width = windows.width_for(list(map(len, canonical)))
    sample = adaptation.Sample([text[:width] for text in canonical], _numbered(authors), None)

    first_windows = [text[:width] for text in texts]
    share = _share_of(bases[0], first_windows, sample) if bases else 0.0
    members = [_as_member(each) for each in bases if share]
    for each in members:
        sample = replace(sample, vectors=adaptation.vectors_of(_embedder(each), first_windows))
    vocabulary, population = adaptation.fit(sample, share)
    files = {
        **packed(members),
        SCREEN: as_json(screen.model_dump()),
        WINDOW: as_json({"characters": width}),
        BOILERPLATE: save({"shingles": boilerplate}),
        VOCABULARY: vocabulary.to_safetensors(),
        WEIGHTS: population.to_safetensors(),
    }
    facts = {"model": name, "share": share, "texts": len(texts)}
    about = {
        "adaptation": facts | {"authors": len(set(authors) - {None})},
        "reference": data_profile.describe_texts(texts, list(map(len, texts))),
    }
    return Predictor(predictor.task, Adapted(settings, files), Calibration(band=_BAND), about)


def _share_of(base: Predictor, texts: Sequence[str], sample: adaptation.Sample) -> float:
    """Away from home, an n-gram model has only the same n-grams, around the wrong centre."""
    embedder, is_at_home = _embedder(base), data_profile.are_alike(base.about, texts)
    if isinstance(embedder, NgramModel) and not is_at_home and "reference" in base.about:
        return 0.0
    if sum(not embedder.screen(text) for text in texts) < _LEAST_READABLE * len(texts):
        return 0.0
    return adaptation.share_for(embedder, texts, sample, is_at_home)


def _as_member(base: Predictor) -> Predictor:
    """It keeps what adapting it once more would need."""
    about = {key: base.about[key] for key in base.about.keys() & {"reference"}}
    return Predictor(base.task, base.model, about=about)


def _embedder(base: Predictor) -> Embedder:
    return cast(Embedder, base.model.embedder())


def _usable(texts: Sequence[str], screen: Screen) -> list[int]:
    faults = [screen.fault(text) or ("is a table" if is_table(text) else None) for text in texts]
    rows = [row for row, fault in enumerate(faults) if not fault]
    example = next(filter(None, faults), None)
    left = f"{len(texts) - len(rows):,} of the {len(texts):,} cannot be used: one {example}"
    if len(rows) < FEWEST_TEXTS:
        raise UserError(
            f"too few reference texts: adapting takes at least {FEWEST_TEXTS} different ones, and"
            f" 200 do well. {left if example else f'There are {len(rows)}'}"
        )
    if example:
        log.warning(f"reference texts: {left}")
    if len(rows) < ENOUGH_TEXTS:
        log.warning(f"{len(rows)} reference texts give cautious answers. 200 do better")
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


MODEL = Adapted
