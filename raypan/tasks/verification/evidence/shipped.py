"""The default model's network, for the models that have none of their own."""

from functools import cache

from raypan.core.catalog import DEFAULT_MODEL
from raypan.core.model import WEIGHTS
from raypan.tasks.verification.evidence.network import Network


def weights() -> bytes:
    return (DEFAULT_MODEL / WEIGHTS).read_bytes()


@cache
def network() -> Network:
    return Network.load(weights())
