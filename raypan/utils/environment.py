"""Environment variables that libraries read as they start: no telemetry, allocators, threads."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
}
_ALLOCATORS = {
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",  # Batches vary in shape.
    "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages: on CPU, page faults take a fifth of the time.
    "OPENBLAS_THREAD_TIMEOUT": "4",  # The least. An idle thread spins for 2**28 cycles otherwise.
}


def stay_offline() -> None:
    """Switch off telemetry and cloud metadata look-ups, except where the user chose otherwise."""
    for name, value in _OFFLINE.items():
        os.environ.setdefault(name, value)


def allocator_variables() -> dict[str, str]:
    return {name: os.getenv(name, value) for name, value in _ALLOCATORS.items()}


def tune_allocators() -> None:
    os.environ.update(allocator_variables())


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
