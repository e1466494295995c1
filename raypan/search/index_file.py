"""A saved index. It is one Parquet file in a folder, so a new one replaces the old all at once."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raypan import __version__
from raypan.search.accounts import name_keys
from raypan.search.known import MANY, Fit, KnownAccounts
from raypan.search.normalisation import Cohort, Normalised
from raypan.search.threshold import Tail
from raypan.storage import ownership
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError

FILE = "raypan-index.parquet"
FORMAT = 1

_ABOUT = b"raypan.index"
_ROWS_IN_A_GROUP = 2**14


@dataclass(frozen=True)
class Contents:
    """All that an index is, but for its model."""

    known: KnownAccounts
    model: str  # Its `model_key`.
    keep: Mapping[str, str]
    rows: int = 0  # All that it was ever given, which number those without a name.
    changed: int = 0  # The accounts that were added or removed since all were normalised.


def write(folder: Uri, contents: Contents) -> None:
    """Save an index. One of many accounts keeps its fit, which would take long to work out."""
    _check_free(folder)
    table = contents.known.table
    about: dict[str, Any] = {"format": FORMAT, "raypan": __version__}
    about |= {name: value for name, value in vars(contents).items() if name != "known"}
    if len(table) > MANY:
        fit = contents.known.fit
        norms = pa.FixedSizeListArray.from_arrays(fit.known.norms.ravel(), fit.known.norms.shape[1])
        table = table.append_column("norms", norms)
        tail = vars(fit.tail) | {"counts": fit.tail.counts.tolist()}
        about |= {"sample": fit.sample.tolist(), "tail": tail}
    table = table.replace_schema_metadata({_ABOUT: json.dumps(about)})
    options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with (folder / FILE).writing() as sink:
        pq.write_table(table, sink, _ROWS_IN_A_GROUP, **options)


def read(place: Uri) -> Contents | None:
    """Open the index in a folder, or return None if there is none."""
    file = place / FILE if place.is_folder() else place
    if file.name != FILE or not file.exists():
        return None
    about = _about(file)
    if about is None or about.get("format") != FORMAT:
        raise UserError(f"{file}: damaged, or not in index format {FORMAT}: try a newer raypan")
    try:
        with file.open() as content:
            table = pq.ParquetFile(content, page_checksum_verification=True).read()
    except (pa.ArrowException, OSError):
        raise UserError(f"{file}: damaged: it does not match its checksums") from None
    table, fit = table.replace_schema_metadata().combine_chunks(), None
    if "tail" in about:
        norms = table["norms"].chunk(0).flatten().to_numpy().reshape(len(table), -1)
        table, sample = table.drop_columns("norms"), np.array(about["sample"], np.int64)
        cohort = Cohort.among(table.take(sample))
        known = Normalised.of(table, cohort.centre, norms, name_keys(table))
        tail = Tail(**about["tail"] | {"counts": np.array(about["tail"]["counts"])})
        fit = Fit(cohort, known, sample, tail)
    return Contents(
        KnownAccounts(table, fit), *map(about.get, ("model", "keep", "rows", "changed"))
    )


def _about(file: Uri) -> Any:
    try:
        with file.open() as content:
            return json.loads((pq.read_schema(content).metadata or {}).get(_ABOUT, "null"))
    except (pa.ArrowException, ValueError):
        return None


def _check_free(folder: Uri) -> None:
    """Beside tables, an index would be opened in their place."""
    ownership.check_folder(folder)
    for name in folder.children():
        is_index = name == FILE and not (folder / name).is_link() and _about(folder / name)
        if not (is_index or name.startswith(".")):
            raise UserError(
                f"{folder}: exists already, with {name}. Name a new folder for the index"
            )
