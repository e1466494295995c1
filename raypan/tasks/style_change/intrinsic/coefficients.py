"""The score of a contrast. `python -m benchmarks.segmentation DATA --tune` prints the numbers."""

from collections.abc import Mapping

# The 5th and 95th percentiles of the development documents' scores.
ONE_AUTHOR, TWO_AUTHORS = (-6.3, 0.0), (-2.4, 3.8)
_COEFFICIENTS = {  # Without a reference, and with one.
    "length": (-0.45, -0.3),
    "length squared": (-0.1, -0.07),
    "passage": (-0.72, -0.58),
    "imbalance": (-2.39, -1.99),
    "words: separation": (0.56, 0.01),
    "words: crossing": (1.19, 1.0),
    "words: cosine": (1.13, -0.63),
    "words: rare cosine": (0.0, -0.8),
    "words: reference cosine": (0.0, -0.3),
    "words: reference distance": (0.0, 1.69),
    "names: separation": (0.74, 0.58),
    "names: crossing": (-0.46, -0.16),
    "names: cosine": (-0.37, -0.18),
    "stems: separation": (0.27, 0.19),
    "stems: crossing": (-0.44, 0.1),
    "stems: cosine": (-0.12, -0.07),
    "stems: rare cosine": (0.0, 0.0),
    "long words: separation": (0.36, 0.24),
    "long words: crossing": (0.26, 0.29),
    "long words: cosine": (0.07, 0.15),
    "word pairs: separation": (-0.31, -0.08),
    "word pairs: crossing": (0.89, 1.2),
    "word pairs: cosine": (-0.63, -0.3),
    "word pairs: reference cosine": (0.0, -0.55),
    "word pairs: reference distance": (0.0, 0.28),
    "punctuation: separation": (0.14, -0.01),
    "punctuation: crossing": (-1.4, -0.24),
    "punctuation: cosine": (-2.54, -1.34),
    "punctuation: reference cosine": (0.0, -0.26),
    "punctuation: reference distance": (0.0, 0.1),
    "3 characters: separation": (1.77, 1.03),
    "3 characters: crossing": (-0.31, 0.06),
    "3 characters: cosine": (2.45, 2.71),
    "3 characters: reference cosine": (0.0, -1.35),
    "3 characters: reference distance": (0.0, -4.64),
    "5 characters: separation": (0.2, 0.46),
    "5 characters: crossing": (-1.92, -1.61),
    "5 characters: cosine": (0.22, 0.33),
    "5 characters: rare cosine": (0.0, -1.82),
    "5 characters: reference cosine": (0.0, -0.01),
    "5 characters: reference distance": (0.0, -0.48),
    "8 characters: separation": (0.29, 0.54),
    "8 characters: crossing": (0.63, -0.22),
    "8 characters: cosine": (-2.78, 0.34),
    "constant": (-14.12, -14.2),
}


def score(measures: Mapping[str, float], has_reference: bool) -> float:
    """One in twenty of the single texts that the numbers were fitted on scores above zero."""
    terms = {"constant": 1.0, **measures}
    return sum(value * _COEFFICIENTS[name][has_reference] for name, value in terms.items())
