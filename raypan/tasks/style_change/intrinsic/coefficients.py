"""The score of a contrast. `python -m benchmarks.segmentation DATA --tune` prints the numbers."""

from collections.abc import Mapping

# The 5th and 95th percentiles of the development documents' scores.
ONE_AUTHOR, TWO_AUTHORS = (-6.3, 0.0), (-2.4, 3.8)
_COEFFICIENTS = {  # Without a reference, and with one.
    "length": (-0.45, -0.56),
    "length squared": (-0.1, -0.05),
    "passage": (-0.72, -0.6),
    "imbalance": (-2.39, -1.75),
    "words: separation": (0.56, 0.41),
    "words: crossing": (1.19, 0.58),
    "words: cosine": (1.13, 1.14),
    "words: rare cosine": (0.0, -0.7),
    "names: separation": (0.74, 0.83),
    "names: crossing": (-0.46, -0.15),
    "names: cosine": (-0.37, -0.14),
    "stems: separation": (0.27, 0.25),
    "stems: crossing": (-0.44, -0.15),
    "stems: cosine": (-0.12, 0.04),
    "stems: rare cosine": (0.0, -0.11),
    "long words: separation": (0.36, 0.24),
    "long words: crossing": (0.26, 0.21),
    "long words: cosine": (0.07, 0.27),
    "word pairs: separation": (-0.31, 0.0),
    "word pairs: crossing": (0.89, 0.97),
    "word pairs: cosine": (-0.63, -0.34),
    "punctuation: separation": (0.14, 0.14),
    "punctuation: crossing": (-1.4, -1.27),
    "punctuation: cosine": (-2.54, -2.11),
    "3 characters: separation": (1.77, 1.66),
    "3 characters: crossing": (-0.31, 0.23),
    "3 characters: cosine": (2.45, 2.99),
    "5 characters: separation": (0.2, 0.28),
    "5 characters: crossing": (-1.92, -1.41),
    "5 characters: cosine": (0.22, 0.3),
    "5 characters: rare cosine": (0.0, -2.44),
    "8 characters: separation": (0.29, 0.16),
    "8 characters: crossing": (0.63, 0.18),
    "8 characters: cosine": (-2.78, -0.69),
    "constant": (-14.12, -14.54),
}


def score(measures: Mapping[str, float], has_reference: bool) -> float:
    """One in twenty of the single texts that the numbers were fitted on scores above zero."""
    terms = {"constant": 1.0, **measures}
    return sum(value * _COEFFICIENTS[name][has_reference] for name, value in terms.items())
