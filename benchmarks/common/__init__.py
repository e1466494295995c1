"""These modules read the labelled corpora that several benchmarks use."""
