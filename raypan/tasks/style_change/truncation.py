"""Fitting two paragraphs into one input."""

from typing import Literal

import numpy as np

Truncation = Literal["transition", "longest-first"]


def truncate(
    first: np.ndarray, second: np.ndarray, room: int, method: Truncation
) -> tuple[np.ndarray, np.ndarray]:
    """Cut two paragraphs' tokens so that together they fit in `room`.

    `transition` keeps half the room on each side of the boundary. `longest-first` keeps both
    beginnings, and cuts the longer paragraph first.
    """
    half = room // 2
    if method == "transition":
        return first[max(len(first) - half, 0) :], second[: room - half]
    if len(first) > len(second):
        second = second[:half]
        return first[: room - len(second)], second
    first = first[:half]
    return first, second[: room - len(first)]
