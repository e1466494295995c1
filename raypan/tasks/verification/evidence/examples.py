"""Turns an episode's texts into the arrays that the network trains on."""

from collections.abc import Sequence

import numpy as np

from raypan.tasks.verification.evidence import augmentation, subjects
from raypan.tasks.verification.evidence.augmentation import Text
from raypan.tasks.verification.evidence.episodes import Kind
from raypan.tasks.verification.evidence.home import Home
from raypan.tasks.verification.evidence.novelty import FEWEST_TEXTS
from raypan.tasks.verification.evidence.reference import STATISTICS, SUMMARY, TRAITS, Reference
from raypan.tasks.verification.stylometry.counter import COMPILED_COUNTER
from raypan.text import passages

Example = dict[str, np.ndarray]

# How far the texts of each kind of episode count as not fitting their reference.
_MISFITS: dict[Kind, float] = {"other subjects": 0.5, "other kind": 1, "mixed": 0.5, "none": 1}
_ONE_WORK, _ACROSS_TOPICS, _ONE_TOPIC = 0.08, 0.3, 0.3  # Least shares of a class's weight.
_MOST_PAIRS = 2000  # By two authors.


def example(
    kind: Kind,
    reference: Sequence[str],
    asked: Sequence[Text],
    home: Home,
    rng: np.random.Generator,
) -> Example:
    """Build one training example.

    All examples have the same keys, and `shape` has the sizes that padding hides.
    """
    reference, asked = augmentation.resized(reference, asked, kind == "other kind", rng)
    misfit = np.full(len(asked), _MISFITS.get(kind, 0), np.float32)
    if kind == "dialect" or (kind == "home" and rng.random() < 0.15):
        misfit[rng.random(len(asked)) < rng.choice([0.5, 1])] = 1
        versions = zip(asked, augmentation.in_dialect(asked, rng), misfit, strict=True)
        asked = [changed if is_changed else text for text, changed, is_changed in versions]
    if kind not in ("class", "themselves", "home") and rng.random() < 0.12:
        asked, misfit = augmentation.on_one_subject(asked, rng), np.maximum(misfit, 0.5)
    if reference and rng.random() < 0.05:
        reference = augmentation.with_near_copies(reference, rng)
    kept = passages.distinct(map(passages.sketch, reference))
    reference = [reference[row] for row in kept] if len(kept) >= FEWEST_TEXTS else reference
    pairs, same, weights = _pairs(asked, rng)
    texts = [text.words for text in asked]
    found = _against(reference, texts, pairs) if reference else _at_home(home, texts, pairs)
    shape = [len(reference), len(asked), len(pairs)]
    own = {"pairs": pairs, "same": same, "pair_weights": weights, "misfit": misfit}
    return found | own | {"shape": np.array(shape), "labels": np.array([1])}


def _against(texts: Sequence[str], asked: Sequence[str], pairs: np.ndarray) -> Example:
    reference, statistics = Reference.fit(texts, COMPILED_COUNTER)
    described = reference.describe(asked, COMPILED_COUNTER)
    z = np.concatenate([reference.z, described.z])
    summary = np.tile(reference.summary, (len(asked), 1))
    return {
        # Batching widens every integer to 64 bits, so eight z-scores travel as one.
        "z": np.pad(z, ((0, 0), (0, -z.shape[1] % 8))).view(np.int64),
        "edges": reference.edges,
        "statistics": statistics,
        "subject": np.concatenate([reference.own_subjects, described.subject], dtype=np.float32),
        "is_self": described.is_self.astype(np.float32),
        "traits": np.hstack([described.traits, summary, described.novelty]),
        "scores": subjects.likeness(described.rare, described.subject, pairs),
    }


def _at_home(home: Home, asked: Sequence[str], pairs: np.ndarray) -> Example:
    rows, nothing = home.rows(home.model.count_windows(asked)), np.zeros((1, 1), np.float32)
    traits = np.hstack(home.traits(rows))
    return {
        "z": np.zeros((1, 1), np.int64),
        "edges": np.zeros(1, np.int64),
        "statistics": np.zeros((1, STATISTICS), np.float32),
        "subject": nothing,
        "is_self": nothing,
        "traits": np.pad(traits, ((0, 0), (TRAITS + SUMMARY - 4, 0))),
        "scores": np.column_stack(home.scores(rows, pairs)),
    }


def _pairs(
    asked: Sequence[Text], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pairs of rows, their labels, and weights that give each class a half."""
    pairs = np.column_stack(np.triu_indices(len(asked), 1))

    def agree(values: list[object]) -> np.ndarray:
        numbers = np.unique(list(map(repr, values)), return_inverse=True)[1][pairs]
        return np.asarray(numbers[:, 0] == numbers[:, 1])

    same = agree([text.author for text in asked])
    one_work, one_topic = agree([t.work for t in asked]), agree([t.topic for t in asked])
    kept = same | (rng.permutation(len(pairs)) < _MOST_PAIRS)
    two_works, two_authors = same & ~one_work, ~same & kept
    groups = [
        [
            (two_works, 1 - _ONE_WORK - _ACROSS_TOPICS - _ONE_TOPIC),
            (two_works & one_topic, _ONE_TOPIC),
            (two_works & ~one_topic, _ACROSS_TOPICS),
            (same & one_work, _ONE_WORK),
        ],
        [(two_authors, 1 - _ONE_TOPIC), (two_authors & one_topic, _ONE_TOPIC)],
    ]
    weights = np.zeros(len(pairs))
    for own in groups:
        # A group of very few pairs gets less than its share, or they would decide the step.
        found = np.sum([share * mask / max(mask.sum(), 5) for mask, share in own], 0)
        weights += found / max(2 * found.sum(), 1e-9)
    return pairs[kept], same[kept].astype(np.float32), weights[kept]
