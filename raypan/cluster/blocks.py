"""Converts what one stage hands to the next into a block of Ray Data, and back.

It has one row for one item, so that Ray Data can neither split an item nor join two. Each column of
a `Block` becomes a column of lists, without a copy. One more column has all else, pickled.
"""

import logging
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa
from ray import cloudpickle

from raypan.utils.errors import UserError
from raypan.utils.pipeline import Block

_REST = "_rest"


@dataclass(frozen=True)
class TaskResult:
    """Carries one item through the stages, with its warnings or its error."""

    number: int
    value: Any
    error: Exception | None = None  # One that a user can mend: it arrives in order, untraced.
    warnings: tuple[str, ...] = ()

    def after(self, work: Callable[[Any], Any]) -> Self:
        """Apply a stage to the value, and record what it warns of or raises for the user."""
        if self.error:
            return self
        log, heard = logging.getLogger("raypan"), _Warnings()
        log.addHandler(heard)
        try:
            done = replace(self, value=work(self.value))
        except (UserError, OSError) as error:
            done = replace(self, value=None, error=error)
        finally:
            log.removeHandler(heard)
        return replace(done, warnings=(*self.warnings, *heard.messages))

    def to_arrow(self) -> pa.Table:
        rest, columns = self, {}
        if isinstance(block := self.value, Block):
            rest, ends = replace(self, value=block.extra), [0, len(block.rows)]
            for name, column in zip(block.rows.column_names, block.rows.columns, strict=True):
                values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                columns[name] = pa.LargeListArray.from_arrays(ends, values)
        return pa.table(columns | {_REST: pa.array([cloudpickle.dumps(rest)], pa.large_binary())})

    @staticmethod
    def from_arrow(table: pa.Table) -> "TaskResult":
        result: TaskResult = pickle.loads(table[_REST][0].as_buffer())
        columns = {name: table[name][0].values for name in table.column_names if name != _REST}
        return replace(result, value=Block(pa.table(columns), result.value)) if columns else result


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())
