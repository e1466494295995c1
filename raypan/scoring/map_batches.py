"""Classes for `Dataset.map_batches`, which run a model inside a user's own Ray Data pipeline."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from raypan.config.settings import Device
from raypan.core import dataframes
from raypan.core.model import ON_GPU, Runtime
from raypan.core.predictor import Predictor
from raypan.core.text_vectors import embedder_of
from raypan.corpus.fragments import beside
from raypan.corpus.reading import fields
from raypan.corpus.reading.fields import Row
from raypan.corpus.reading.objects import frame_rows
from raypan.corpus.reading.tables import listed
from raypan.tracking.loader import load_model
from raypan.utils.environment import library_defaults
from raypan.utils.errors import UserError, suggestion

_PRECISIONS = "auto", "fp32", "bf16", "fp16", "int8"


@runtime_checkable
class Loaded(Protocol):
    """What `raypan.load` returns."""

    @property
    def predictor(self) -> Predictor: ...


class _BatchModel:
    @library_defaults()
    def __init__(
        self,
        model: str | os.PathLike[str] | Loaded | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        prefix: str = "",
        device: Device = "auto",
        precision: str = "auto",
        tracking_uri: str | os.PathLike[str] | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        """Load whatever `raypan.load` does, or take a model that it has loaded.

        `columns` has the batch's names for raypan's columns, as in `{"text": "body"}`. `prefix`
        goes before the added columns' names. By default it uses a GPU if Ray has given it one.
        """
        runtime = runtime_of(device, precision)
        if isinstance(model, Loaded):
            predictor = model.predictor
            if precision == "auto":
                runtime = replace(runtime, precision=predictor.model.runtime.precision)
        else:
            name, store = (
                None if each is None else os.fspath(each) for each in (model, tracking_uri)
            )
            predictor, _ = load_model(name, store, trust_remote_code)
        runtime = _within_reservation(runtime)
        runtime.check_here()
        self._predictor, self._prefix = predictor.on(runtime), prefix
        self._columns = dict(columns or {})
        reads, added = self._layout()
        self._reads, self._added = set(reads), [prefix + name for name in added]
        for ours in self._columns:
            if fields.plain_name(ours) not in self._reads:
                raise UserError(f"columns: this reads no column {ours}. {suggestion(ours, reads)}")

    def _layout(self) -> tuple[Sequence[str], Sequence[str]]:
        """Return the columns that it reads, and those that it adds."""
        raise NotImplementedError

    def _rows(self, batch: Any, *shapes: Iterable[str]) -> list[Row]:
        """Return the cells that the model reads. The batch must have the columns of one shape."""
        given = batch.column_names if isinstance(batch, pa.Table) else list(batch.keys())
        if taken := [name for name in self._added if name in given]:
            raise UserError(f'the batch has a column {taken[0]} already. Add prefix="raypan_"')
        renamed = fields.renaming(self._columns)
        ours = {name: fields.our_name(str(name), renamed) for name in given}
        if not any(set(shape) <= set(ours.values()) for shape in shapes):
            needs = " and ".join(self._columns.get(name, name) for name in shapes[0])
            raise UserError(
                f"the batch has the columns {listed(map(str, given))}, but needs {needs}."
                f' Other names can be mapped with columns={{"{next(iter(shapes[0]))}": ...}}'
            )
        names = [name for name in given if ours[name] in self._reads]
        if isinstance(batch, pa.Table):
            return frame_rows(batch.select(names).replace_schema_metadata(), self._columns)[2]
        cells = {name: _cells(batch[name]) for name in names}
        return frame_rows(cells, self._columns)[2]

    def _joined(self, batch: Any, added: pa.Table) -> Any:
        """Return the batch, in its own format, with these columns after its own.

        In a dictionary only floats are NumPy arrays. Ray would guess another column's type for
        each batch, and files whose `reason` has only nulls could not be read with the others.
        """
        added = added.rename_columns(self._added)
        if isinstance(batch, pa.Table):
            return beside(batch, added)
        columns = dict(zip(self._added, added.columns, strict=True))
        numbers = {n: c.to_numpy() for n, c in columns.items() if pa.types.is_floating(c.type)}
        if isinstance(batch, Mapping):
            return {**batch, **{name: c.combine_chunks() for name, c in columns.items()}, **numbers}
        from pandas.arrays import ArrowExtensionArray

        return batch.assign(**{n: ArrowExtensionArray(c) for n, c in columns.items()} | numbers)


class BatchScorer(_BatchModel):
    """Adds to each row of a batch the columns that `raypan score` writes, apart from `id`.

    It reads `text1` and `text2`, or for style change `text`. A bad row gets a `reason`.
    """

    def __call__(self, batch: Any) -> Any:
        """Return the batch with its answers. It may be in Arrow, pandas or NumPy."""
        task = self._predictor.task
        lists = [["pair"]] if "pair" in task.other_columns else []
        rows = self._rows(batch, task.text_columns, *lists)
        return self._joined(batch, dataframes.answer_table(self._predictor, rows))

    def _layout(self) -> tuple[Sequence[str], Sequence[str]]:
        task = self._predictor.task
        added = dataframes.answer_table(self._predictor, []).column_names
        return [*task.text_columns, *task.other_columns], added


class BatchEmbedder(_BatchModel):
    """Adds to each row of a batch the `vector` that `raypan embed` gives for its `text`.

    A text that the model cannot use gets a vector of NaN, and a `reason`.
    """

    def __call__(self, batch: Any) -> Any:
        """Return the batch with its vectors. It may be in Arrow, pandas or NumPy."""
        cells = [row["text"] for row in self._rows(batch, ["text"])]
        rows, reasons = dataframes.vectors(self._predictor, cells)
        vectors = pa.ListArray.from_arrays(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel())
        joined = self._joined(
            batch, pa.table([vectors, pa.array(reasons, pa.string())], self._added)
        )
        return joined | {self._added[0]: rows} if isinstance(joined, dict) else joined

    def _layout(self) -> tuple[Sequence[str], Sequence[str]]:
        embedder_of(self._predictor)
        return ["text"], ["vector", "reason"]


def runtime_of(device: str, precision: Any) -> Runtime:
    """Return the runtime that a caller's `device` and `precision` stand for."""
    for name, value, known in ("device", device, ON_GPU), ("precision", precision, _PRECISIONS):
        if value not in known:
            raise UserError(f"unknown {name} {value!r}. {suggestion(str(value), known)}")
    return Runtime(ON_GPU[device], precision)


def _within_reservation(runtime: Runtime) -> Runtime:
    """Keep a Ray actor to what it has reserved. It sees all its node's GPUs if it reserves none."""
    ray = sys.modules.get("ray")
    if not (ray and ray.is_initialized() and ray.get_runtime_context().get_actor_id()):
        return runtime
    from raypan.cluster import resources

    resources.limit_blas(int(os.environ.get("OMP_NUM_THREADS", "1")))
    return replace(runtime, gpu=False) if runtime.gpu is None and not ray.get_gpu_ids() else runtime


def _cells(column: Any) -> list[Any]:
    return column.to_pylist() if isinstance(column, pa.Array | pa.ChunkedArray) else list(column)
