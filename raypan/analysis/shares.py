"""Each candidate's share of the probability, from the candidates' likelihood ratios."""

import numpy as np

NAMED, RULED_OUT = 0.9, 0.8  # The share that a candidate needs for a verdict, and "none of these".


def shares(ratios: np.ndarray, closed: bool) -> np.ndarray:
    """Returns the shares that follow from natural logs of likelihood ratios.

    The last is for "none of these". Beforehand it is as likely as all the candidates together.
    """
    outsider = -np.inf if closed else np.log(len(ratios))
    weights = np.r_[ratios, outsider]
    weights = np.exp(weights - weights.max())
    return np.asarray(weights / weights.sum())
