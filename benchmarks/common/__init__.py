"""The readers of labelled corpora that the benchmarks share."""
