"""A pipeline of stages over a list of items: in this process here, on Ray in `cluster.data`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import pyarrow as pa

T = TypeVar("T")


@dataclass(frozen=True)
class Stage:
    """One step. A stateful stage keeps its state, such as a loaded model, between items."""

    work: Callable[[Any], Any]
    stateful: bool = False
    wants_gpu: bool = False
    memory: int = 1  # The bytes that a stateful stage is likely to take.
    needs_gpu: bool = False  # Otherwise one that wants a GPU makes do with CPUs.
    waits_for_storage: bool = False  # Then more of it run at once than there are cores.

    @property
    def name(self) -> str:
        """That of its function. Ray's dashboard shows it."""
        function = self.work.func if isinstance(self.work, partial) else self.work
        return str(getattr(function, "__name__", type(function).__name__)).strip("_<>")


@dataclass(frozen=True)
class Block:
    """Rows for the next stage, and beside them whatever Arrow has no type for."""

    rows: pa.Table
    extra: Any = None


class Mapper(Protocol):
    def __call__(self, items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
        """Pass each item through the stages, and yield the results in the items' order.

        An item may pass more than once, if a process dies.
        """


def call(mapper: Mapper, work: Callable[..., T], *arguments: Any) -> T:
    """One call, where the mapper runs its stages: what it reads stays out of this process."""
    (result,) = mapper([arguments], Stage(_Unpacking(work)))
    return result


class _Unpacking(partial[Any]):
    def __call__(self, arguments: Sequence[Any]) -> Any:
        return self.func(*arguments)


def map_locally(items: Sequence[Any], *stages: Stage) -> Iterator[Any]:
    """Each stage before the stateful one, or else before the last, works ahead in a thread."""
    results: Iterator[Any] = iter(items)
    ahead = next((n for n, stage in enumerate(stages) if stage.stateful), len(stages) - 1)
    for stage in stages[:ahead]:
        results = prefetched(stage.work, results)
    for stage in stages[ahead:]:
        results = map(stage.work, results)
    return results


def prefetched(work: Callable[[Any], T], items: Iterable[Any], threads: int = 1) -> Iterator[T]:
    """The results in order, while each thread works on one of the items to come."""
    with ThreadPoolExecutor(threads) as pool:
        pending = deque[Future[T]]()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chunks(items: Any, size: int) -> list[Any]:
    """Slices of a list, an array or a table."""
    return [items[start : start + size] for start in range(0, len(items), size)]
