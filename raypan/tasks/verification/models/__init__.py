"""One verifier in each module."""
