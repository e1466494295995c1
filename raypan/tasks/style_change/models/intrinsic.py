"""Whether a document has more than one author, from the document alone or with reference texts."""

import heapq
import logging
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, combinations

import numpy as np

from raypan.config.settings import Section
from raypan.core.defaults import default_segmenter
from raypan.core.metadata import Adaptation, ModelMetadata
from raypan.core.model import WEIGHTS, as_json
from raypan.core.predictor import Predictor
from raypan.core.scores import sigmoid
from raypan.core.segmenter import COEFFICIENTS, Evidence, Finding, Passage, Segmenter
from raypan.tasks.style_change.intrinsic import coefficients, hands
from raypan.tasks.style_change.intrinsic.coefficients import AuthorFormulas, Coefficients, Formulas
from raypan.tasks.style_change.intrinsic.manner import manner
from raypan.tasks.style_change.intrinsic.reference import ReferenceCounts
from raypan.tasks.style_change.intrinsic.scan import SHORTEST, Contrast, Scan
from raypan.tasks.style_change.intrinsic.stream import Stream
from raypan.text import scripts
from raypan.utils.errors import UserError
from raypan.utils.hashing import key_of
from raypan.utils.notices import Notice, TextCode, listed

log = logging.getLogger(__name__)

REFERENCE = "reference.json"
RATE_ALONE, RATE_WITH_REFERENCE = 0.1, 0.05
FEWEST_TEXTS, _ENOUGH_TEXTS, _MOST_TEXTS = 20, 100, 500

_ALPHABETS = "LATIN", "GREEK", "CYRILLIC"
_LEAST_LETTERS = 0.7  # Among the characters that are not spaces.
_LOWEST_THRESHOLD = -2.0  # A reference of very uniform texts must not make everything suspect.
_LENGTH_FACTOR, _FAMILIAR_FACTOR = 2, 0.8  # How far a document may lie outside its reference.
_LEAST_PROSE_SHARE = 1 / 3  # Of a reference of prose. Far fewer blog posts read as prose.
_LEANING_ODDS = 10  # Base-ten log-odds for each unit of a known text's mean leaning.
_LONGEST = 2**22  # Characters.


class Population(Section):
    """What is known of the reference texts, beside the counts of their n-grams."""

    keys: list[int]
    scripts: list[str]
    threshold: float
    """Of the contrast formula."""
    scores: tuple[float, float]
    """This and `lengths` are the 5th and 95th percentiles."""
    lengths: tuple[float, float]
    familiar: float
    """The 5th percentile of the share of a text's words that the others have."""
    least_prose: float | None = None
    """The 5th percentile of the prose formula's scores, unless the texts are like messages."""

    def is_prose(self, score: float, length: int) -> bool:
        """Tell whether a text is continuous prose, by its own score or as one like these texts."""
        if self.least_prose is None:
            return False
        return score > 0 or (score >= self.least_prose and length <= self.lengths[1])


class Intrinsic(Segmenter):
    made_by = "raypan adapt -m intrinsic"
    shard_size = 64

    @cached_property
    def _population(self) -> Population | None:
        return Population(**self.read_json(REFERENCE)) if REFERENCE in self.files else None

    @cached_property
    def _coefficients(self) -> Coefficients:
        return Coefficients.of(self.files)

    @cached_property
    def _counts(self) -> ReferenceCounts:
        return ReferenceCounts.load(self.files[WEIGHTS])

    def find(self, paragraphs: Sequence[str]) -> Finding:
        text = "\n".join(each.replace("\n", " ") for each in paragraphs)
        if len(text) > _LONGEST:
            return Finding.undecided(paragraphs, f"is over the limit of {_LONGEST:,} characters")
        if reason := _refusal(stream := Stream.of(text)):
            return Finding.undecided(paragraphs, reason)
        population, counts, misfit = self._reference_for(text, stream)
        if not population and scripts.is_foreign(text, _ALPHABETS):
            cause = "is in a script for which the false-alarm rate is not known"
            return Finding.undecided(paragraphs, f"{cause}. Give --reference texts like it")
        threshold = population.threshold if population else 0.0
        formulas = self._coefficients.with_reference if population else self._coefficients.alone

        def strength(contrast: Contrast) -> float:
            return coefficients.score(formulas.contrast, contrast.measures) - threshold

        scan = Scan(stream)
        best, passages = max(scan.contrasts(counts), key=strength), [Passage(0, len(text), 1)]
        score, block = strength(best), int(scan.edges[1])
        author = None if self._is_prose(stream, population) else formulas.author
        if author:
            score = min(score, author.score(scan.details(best)))
        evidence = _evidence(score, author or formulas, population)
        starts = np.array([0, *accumulate(len(each) + 1 for each in paragraphs)])
        warnings = [misfit] if misfit else []
        if score > 0:
            found = hands.hands(stream, best.stretches, counts, strength)
            passages = hands.passages(text, stream, found, block)
            if not formulas.author:
                warnings.append(TextCode.OUTDATED_SEGMENTER())
        elif strength(best) > 0:
            sides = hands.divided([(0, len(stream))], best.stretches)
            parts = hands.passages(text, stream, sides, block)
            unsettled = Finding.undecided(paragraphs, _unsettled(starts, parts))
            return replace(unsettled, evidence=evidence, warnings=warnings, parts=parts)
        values = _values(starts, passages, score, scan, stream)
        return Finding(values, None, evidence, passages, warnings)

    def nearness(self, known: str, parts: Sequence[str]) -> np.ndarray:
        own, streams = Stream.of(known), list(map(Stream.of, parts))
        leanings = np.zeros((len(parts), len(parts)))
        for first, second in combinations(range(len(parts)), 2):
            leanings[first, second] = hands.leaning(own, streams[first], streams[second]).mean()
        return np.asarray(_LEANING_ODDS * (leanings - leanings.T).mean(1))

    def _is_prose(self, stream: Stream, population: Population | None) -> bool:
        """Tell whether the contrast may decide alone, which it may not for messages and posts."""
        if not (formula := self._coefficients.prose):
            return True
        score = coefficients.score(formula, manner(stream))
        return population.is_prose(score, len(stream)) if population else score > 0

    def _reference_for(
        self, text: str, stream: Stream
    ) -> tuple[Population | None, ReferenceCounts | None, Notice | None]:
        """Return the reference without this document, or else how the document is unlike it."""
        if not (population := self._population):
            return None, None, None
        counts, (short, long) = self._counts, population.lengths
        if _key(stream) in population.keys:
            counts = counts.without(stream)
        if scripts.is_foreign(text, population.scripts):
            return None, None, TextCode.SCRIPT_UNLIKE_REFERENCE()
        if len(stream) < short / _LENGTH_FACTOR:
            return None, None, TextCode.SHORTER_THAN_REFERENCE()
        if len(stream) > long * _LENGTH_FACTOR:
            return None, None, TextCode.LONGER_THAN_REFERENCE()
        if counts.familiar_share(stream) < _FAMILIAR_FACTOR * population.familiar:
            return None, None, TextCode.WORDS_UNLIKE_REFERENCE()
        return population, counts, None


def _refusal(stream: Stream) -> str | None:
    if len(stream) < SHORTEST:
        return f"is too short: it takes about {SHORTEST:,} characters, or 220 words"
    if stream.share_of_letters() < _LEAST_LETTERS:
        return "has too many numbers and symbols to be judged as prose"
    return None


def _key(stream: Stream) -> int:
    return key_of(stream.codes.tobytes())


def _unsettled(starts: np.ndarray, passages: Sequence[Passage]) -> str:
    """Say where a document changes, and why that is no verdict."""
    numbers = list(dict.fromkeys(str(bisect_right(starts, each.start)) for each in passages[1:]))
    where = ""
    if len(starts) > 2 and numbers:
        where = f" at {'paragraphs' if numbers[1:] else 'paragraph'} {listed(numbers)}"
    return (
        f"changes{where}, but it may be a string of messages or posts, and one author's separate"
        " pieces can differ as much"
    )


def _evidence(
    score: float, usual: Formulas | AuthorFormulas, population: Population | None
) -> Evidence:
    if not population:
        return Evidence(score, RATE_ALONE, usual.one_author, usual.two_authors)
    low, high = (each - population.threshold for each in population.scores)
    # A reference moves the zero of the contrast formula only.
    shift = population.threshold if isinstance(usual, Formulas) else 0.0
    least, most = (each - shift for each in usual.two_authors)
    return Evidence(score, RATE_WITH_REFERENCE, (low, high), (least, most), len(population.keys))


def _values(
    starts: np.ndarray, passages: Sequence[Passage], score: float, scan: Scan, stream: Stream
) -> np.ndarray:
    """Return values that are above a half where two paragraphs are mostly by different hands.

    Elsewhere they stay below it, in the order of how well a cut there would part the document.
    """
    edges = [*(each.start for each in passages), starts[-1]]
    held = np.diff(np.clip(edges, starts[:-1, None], starts[1:, None]), axis=1)
    hand = np.array([each.hand for each in passages])[held.argmax(1)]
    places = np.searchsorted(stream.origins, starts[1:-1])
    cuts = scan.separations[0].clip(0)
    relative = np.interp(places, scan.edges, cuts / (cuts.max() + 1e-9))
    certainty = float(sigmoid(np.array(score)))
    return np.where(np.diff(hand), max(certainty, 0.51), min(certainty, 0.49) * relative)


def adapted(predictor: Predictor, texts: Iterable[str]) -> Predictor:
    """Return a model whose threshold is the contrast that one in twenty of these texts exceeds."""
    own = predictor.model.files
    fitted = own.get(COEFFICIENTS) or default_segmenter().model.files[COEFFICIENTS]
    numbers = Coefficients.model_validate_json(fitted)
    streams, alphabets = _sample(texts)
    formulas, least_prose = numbers.with_reference, _least_prose(numbers, streams)
    author = formulas.author if least_prose is None else None
    counts, strengths, limits, familiar = ReferenceCounts.fit(streams), [], [], []

    def strength(contrast: Contrast) -> float:
        return coefficients.score(formulas.contrast, contrast.measures)

    for stream in streams:
        others, scan = counts.without(stream), Scan(stream)
        best = max(scan.contrasts(others), key=strength)
        strengths.append(strength(best))
        limits.append(author.score(scan.details(best)) if author else np.inf)
        familiar.append(others.familiar_share(stream))
    # A new text is as likely to take any rank among these, which makes the rate exact.
    threshold = sorted(strengths)[-int(RATE_WITH_REFERENCE * (len(strengths) + 1))]
    threshold = round(max(threshold, _LOWEST_THRESHOLD), 3)
    population = Population(
        keys=list(map(_key, streams)),
        scripts=alphabets,
        threshold=threshold,
        scores=_usual(np.minimum(strengths, np.add(limits, threshold)).tolist()),
        lengths=_usual(list(map(len, streams))),
        familiar=_usual(familiar)[0],
        least_prose=least_prose,
    )
    files = {REFERENCE: as_json(population.model_dump()), WEIGHTS: counts.to_safetensors()}
    files[COEFFICIENTS] = fitted
    facts = Adaptation(model="intrinsic", share=0.0, texts=len(streams), authors=0)
    model = Intrinsic(predictor.model.settings, files, predictor.model.runtime)
    return Predictor(predictor.task, model, metadata=ModelMetadata(adaptation=facts))


def _least_prose(numbers: Coefficients, streams: Sequence[Stream]) -> float | None:
    """Return the lowest usual prose score of a reference, or None if it is one of messages."""
    scores = [coefficients.score(numbers.prose or {}, manner(each)) for each in streams]
    return _usual(scores)[0] if np.mean(np.greater(scores, 0)) >= _LEAST_PROSE_SHARE else None


def _usual(values: Sequence[float]) -> tuple[float, float]:
    low, high = np.quantile(values, [0.05, 0.95]).round(3).tolist()
    return low, high


def _sample(texts: Iterable[str]) -> tuple[list[Stream], list[str]]:
    """Return distinct texts that can be judged, whatever their order, and their scripts."""
    kept, total = dict[int, str](), 0
    for text in texts:
        total += 1
        if len(text) >= SHORTEST // 2:
            kept[key_of(text)] = text[:_LONGEST]
        if len(kept) >= 4 * _MOST_TEXTS:
            kept = dict(heapq.nsmallest(2 * _MOST_TEXTS, kept.items()))
    usable: dict[int, Stream] = {}
    for _, text in heapq.nsmallest(2 * _MOST_TEXTS, kept.items()):
        if len(usable) < _MOST_TEXTS and not _refusal(stream := Stream.of(text)):
            usable[_key(stream)] = stream
    needs = f"different texts of prose with at least {SHORTEST:,} characters each"
    if len(usable) < FEWEST_TEXTS:
        raise UserError(
            f"too few reference texts: it takes {FEWEST_TEXTS} {needs}, and {len(usable)} of the"
            f" {total:,} are such. Without a reference, segment works too"
        )
    if len(usable) < min(total, _MOST_TEXTS):
        log.warning(f"of the {total:,} reference texts, only {len(usable):,} are {needs}")
    elif len(usable) < total:
        log.info(f"Sampled {len(usable):,} of the {total:,} reference texts")
    if len(usable) < _ENOUGH_TEXTS:
        log.warning(f"{len(usable)} reference texts set the threshold roughly. 200 do better")
    streams = [usable[key] for key in sorted(usable)]
    letters = "".join(chr(code) for each in streams for code in each.codes[:200].tolist())
    return streams, scripts.scripts_of(letters)


MODEL = Intrinsic
