"""Text as numbers, so that no loop over characters runs in Python."""

import numpy as np

CODE_POINT_BITS = 21


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
