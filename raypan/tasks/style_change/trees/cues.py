"""Linear models of a boundary's marks and words, whose odds the trees take as features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize

from raypan.tasks.style_change.trees.spaces import Paragraphs

_AXES, _SHRINKAGE = 24, 0.5


@dataclass(frozen=True)
class Cues:
    """They learn from the labels, so the trees train on those that were fitted to other folds."""

    arrays: Mapping[str, np.ndarray]

    @classmethod
    def fit(cls, paragraphs: Paragraphs, left: np.ndarray, labels: np.ndarray) -> Self:
        from sklearn.linear_model import LogisticRegression

        arrays = {}
        for name, inputs in _inputs(paragraphs, left):
            model = LogisticRegression(solver="newton-cg").fit(inputs, labels)
            arrays[name] = np.r_[model.coef_[0], model.intercept_].astype(np.float32)
        arrays["surprises"] = _surprise_weights(paragraphs, left, labels)
        return cls(arrays | _author_axes(paragraphs.dense, left, labels))

    def odds(self, paragraphs: Paragraphs, left: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: inputs @ self.arrays[name][:-1] + self.arrays[name][-1]
            for name, inputs in _inputs(paragraphs, left)
        }

    def surprises(self, paragraphs: Paragraphs, left: np.ndarray) -> np.ndarray:
        """Return how far both paragraphs depart in the same way from the usual use of marks."""
        return np.asarray(_joint_surprises(paragraphs, left) @ self.arrays["surprises"])

    def project(self, dense: np.ndarray) -> np.ndarray:
        """Return unit vectors along the axes on which one author's paragraphs agree most."""
        return np.asarray(normalize((dense - self.arrays["mean"]) @ self.arrays["axes"]))


def _inputs(paragraphs: Paragraphs, left: np.ndarray) -> Iterator[tuple[str, sparse.csr_array]]:
    marks, words = paragraphs.marks, paragraphs.vectors["words"]
    own = sparse.hstack([normalize(marks), words], "csr")
    yield "sides", sparse.hstack([own[left], own[left + 1]], "csr")
    before, after = marks[left], marks[left + 1]
    shared = words[left].multiply(words[left + 1]).sqrt()
    parts = 0.1 * abs(before - after), 0.2 * before.multiply(after), 2 * shared
    yield "agreement", sparse.hstack(parts, "csr")


def _joint_surprises(paragraphs: Paragraphs, left: np.ndarray) -> np.ndarray:
    return np.asarray(paragraphs.surprises[left] * paragraphs.surprises[left + 1])


def _surprise_weights(paragraphs: Paragraphs, left: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weigh the marks by how well they follow the author alone, the author, and the document."""
    same, changed = (_joint_surprises(paragraphs, left[labels == n]).mean(0) for n in (0, 1))
    weights = np.c_[(same - changed).clip(min=0), same.clip(min=0) ** 2, changed.clip(min=0) ** 2]
    return np.asarray(normalize(weights, axis=0), np.float32)


def _author_axes(dense: np.ndarray, left: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    mean = dense.mean(0)

    def covariance(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        product = (dense[rows] - mean).T @ (dense[others] - mean)
        return np.asarray((product + product.T) / (2 * len(rows)), np.float64)

    same, changed = left[labels == 0], left[labels == 1]
    total = covariance(left, left)
    total += (_SHRINKAGE * total.diagonal().mean() + 1e-9) * np.eye(len(total))
    gains, axes = linalg.eigh(covariance(same, same + 1) - covariance(changed, changed + 1), total)
    axes = axes[:, -_AXES:] * np.sqrt(gains[-_AXES:].clip(min=0))
    return {"mean": mean, "axes": np.ascontiguousarray(axes, np.float32)}
