"""raypan against its peers, on real text. `make bench` runs them."""
