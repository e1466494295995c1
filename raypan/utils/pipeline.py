"""A pipeline of stages over a list of items: in this process here, on Ray in `cluster.data`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    """One step. A resident stage keeps its state, such as a loaded model, between items."""

    work: Callable[[Any], Any]
    resident: bool = False
    wants_gpu: bool = False
    memory: int = 1  # The bytes that a resident stage is likely to take.


class Mapper(Protocol):
    def __call__(self, items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        """Pass each item through the stages, and yield the results in the items' order."""


def map_locally(items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
    """Each stage but the last works one item ahead, in a thread."""
    results: Iterable[Any] = items
    for stage in stages[:-1]:
        results = prefetched(stage.work, results)
    return map(stages[-1].work, results)


def prefetched(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    with ThreadPoolExecutor(1) as pool:
        pending = []
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)


def chunks(items: Any, size: int) -> list[Any]:
    """Slices of a list, an array or a table."""
    return [items[start : start + size] for start in range(0, len(items), size)]
