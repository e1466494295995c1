"""raypan on a GPU. `python -m tests.gpu [PYTEST OPTIONS]` runs it, and nothing else does."""

DEVICE = "RAYPAN_TESTS_DEVICE"  # Set for these tests: gpu, or cpu to try them without a card.
CLUSTER = "RAYPAN_TESTS_CLUSTER"  # The address of the Ray that they share.
CARDS = "RAYPAN_TESTS_CARDS"  # All the machine's cards, of which that Ray uses the first.
