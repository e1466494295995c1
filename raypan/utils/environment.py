"""Environment variables that libraries read as they start: no telemetry, allocators, threads."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_OFFLINE = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
}
_MLFLOW = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own retries take minutes to report a mistyped address.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}
# For the demo, tests and benchmarks. A user who names s3:// may want the machine's role.
NO_INSTANCE_ROLE = {"AWS_EC2_METADATA_DISABLED": "true"}
_ALLOCATORS = {
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",  # Batches vary in shape.
    "THP_MEM_ALLOC_ENABLE": "1",  # Huge pages: on CPU, page faults take a fifth of the time.
    "OPENBLAS_THREAD_TIMEOUT": "4",  # The least. An idle thread spins for 2**28 cycles otherwise.
}


def offline_variables() -> dict[str, str]:
    """Return the variables that switch telemetry off, except where the user chose otherwise."""
    return {name: os.getenv(name, value) for name, value in _OFFLINE.items()}


@contextmanager
def library_defaults() -> Iterator[None]:
    """Set the libraries' defaults for one command or call, and leave the program as it was."""
    wanted = _OFFLINE | _MLFLOW
    with variables({name: value for name, value in wanted.items() if name not in os.environ}):
        yield


def allocator_variables() -> dict[str, str]:
    """Return the variables that tune memory allocators, except where the user chose otherwise."""
    return {name: os.getenv(name, value) for name, value in _ALLOCATORS.items()}


def tune_allocators() -> None:
    os.environ.update(allocator_variables())


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of the block."""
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
