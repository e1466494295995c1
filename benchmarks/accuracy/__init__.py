"""These benchmarks measure how often an answer is right. Each prints tables of the manual."""
