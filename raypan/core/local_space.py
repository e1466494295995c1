"""Describing a few texts by how they differ from each other, for the tasks that can."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from raypan.core.task import Task


class LocalSpace(ABC):
    @abstractmethod
    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """A unit vector for each of these texts, in a space that is fitted to them."""


class AttributingTask(Task):
    @abstractmethod
    def local_space(self, texts: Sequence[str], known: int) -> LocalSpace:
        """After the first `known` texts, a text affects only the vectors that it is asked with."""
