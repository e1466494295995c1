"""raypan on a whole deployment. `python -m tests.deployment [PYTEST OPTIONS]` runs it."""

ISOLATED = "RAYPAN_TESTS_ISOLATED"  # Set once the tests have a network of their own.
POSTGRESQL = "postgresql=18"
KUBERNETES = "etcd", "kubernetes-server", "kubernetes-client"
SOCAT = "socat"
TINY_TRAINING = (
    *("verification/charcnn", "model.filters=8", "model.window_characters=20"),
    *("model.fandoms=false", "train.max_steps=300", "train.validate_every=300"),
)
