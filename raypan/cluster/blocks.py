"""What one stage hands to the next, as a block of Ray Data.

A `Block`'s rows stay Arrow columns. One more column has all else in its first cell, pickled.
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
class Parcel:
    """One item on its way through the stages."""

    number: int
    value: Any
    error: Exception | None = None  # One that a user can mend: it arrives in order, untraced.
    warnings: tuple[str, ...] = ()

    def after(self, work: Callable[[Any], Any]) -> Self:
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
        if not isinstance(block := self.value, Block):
            return pa.table({_REST: pa.array([cloudpickle.dumps(self)], pa.large_binary())})
        rest = cloudpickle.dumps(replace(self, value=block.extra))
        cells = pa.array([rest, *[None] * (len(block.rows) - 1)], pa.large_binary())
        return block.rows.append_column(_REST, cells)

    @staticmethod
    def from_arrow(table: pa.Table) -> "Parcel":
        parcel: Parcel = pickle.loads(table[_REST][0].as_buffer())
        if table.num_columns == 1:
            return parcel
        return replace(parcel, value=Block(table.drop_columns(_REST), parcel.value))


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())
