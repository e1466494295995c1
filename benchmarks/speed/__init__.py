"""These benchmarks measure time and memory beside a peer's. `make bench` runs them."""
