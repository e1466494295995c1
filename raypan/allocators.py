"""How torch gets its memory in raypan's own processes. It reads these before its first tensor."""

import os

_DEFAULTS = {
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",  # Batches vary in shape.
    "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages: on CPU, page faults take a fifth of the time.
}


def variables() -> dict[str, str]:
    return {name: os.getenv(name, value) for name, value in _DEFAULTS.items()}


def tune() -> None:
    os.environ.update(variables())
