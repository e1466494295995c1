"""raypan on a whole deployment. `python -m tests.deployment [PYTEST OPTIONS]` runs it."""

ISOLATED = "RAYPAN_TESTS_ISOLATED"  # Set once the tests have a network of their own.
POSTGRESQL = "postgresql=18"
