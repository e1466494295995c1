"""A pipeline of stages over a list of items: in this process here, on Ray in `cluster.data`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import pyarrow as pa

T = TypeVar("T")
OnDone = Callable[[Any], None] | None


@dataclass(frozen=True)
class Stage:
    """One step of a pipeline. A stateful one keeps its state, such as a model, between items."""

    work: Callable[[Any], Any]
    stateful: bool = False
    wants_gpu: bool = False
    memory: int = 1  # The bytes that a stateful stage is likely to take.
    needs_gpu: bool = False  # Otherwise one that wants a GPU makes do with CPUs.
    waits_for_storage: bool = False  # Then more of it run at once than there are cores.

    @property
    def name(self) -> str:
        """Return its function's name, which Ray's dashboard shows."""
        function = self.work.func if isinstance(self.work, partial) else self.work
        return str(getattr(function, "__name__", type(function).__name__)).strip("_<>")


@dataclass(frozen=True)
class Block:
    """Rows for the next stage, and beside them whatever Arrow has no type for."""

    rows: pa.Table
    extra: Any = None


class Mapper(Protocol):
    def __call__(
        self, items: Sequence[Any], *stages: Stage, on_done: OnDone = None
    ) -> Iterator[Any]:
        """Pass each item through the stages, and yield the results in the items' order.

        An item may pass more than once, if a process dies. `on_done` gets each item once, as soon
        as it has a result, even while that result waits for a slower item before it.
        """


def call(mapper: Mapper, work: Callable[..., T], *arguments: Any) -> T:
    """Call a function where the mapper runs its stages, to keep what it reads out of the driver."""
    (result,) = mapper([arguments], Stage(_Unpacking(work)))
    return result


class _Unpacking(partial[Any]):
    def __call__(self, arguments: Sequence[Any]) -> Any:
        return self.func(*arguments)


def map_locally(items: Sequence[Any], *stages: Stage, on_done: OnDone = None) -> Iterator[Any]:
    """Run the stages here. Those before the stateful one, or the last, work ahead in threads."""
    results: Iterator[Any] = iter(items)
    ahead = next((n for n, stage in enumerate(stages) if stage.stateful), len(stages) - 1)
    for stage in stages[:ahead]:
        results = prefetched(stage.work, results)
    for stage in stages[ahead:]:
        results = map(stage.work, results)
    for item, result in zip(items, results, strict=True):
        if on_done:
            on_done(item)
        yield result


def prefetched(work: Callable[[Any], T], items: Iterable[Any], threads: int = 1) -> Iterator[T]:
    """Yield the results in order, while each thread works on one of the items to come."""
    with ThreadPoolExecutor(threads) as pool:
        pending = deque[Future[T]]()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chunks(items: Any, size: int) -> list[Any]:
    """Cut a list, an array or a table into slices of this size."""
    return [items[start : start + size] for start in range(0, len(items), size)]
