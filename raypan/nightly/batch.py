"""One attempt at the next batch: read what has arrived, score its new rows, and publish them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from raypan import __version__, reference
from raypan.corpus.corpus import Prepared
from raypan.corpus.parts import Part
from raypan.corpus.records import Reject
from raypan.corpus.staging import Stager
from raypan.errors import UserError
from raypan.nightly.arrivals import Arrival
from raypan.nightly.ledger import Ledger
from raypan.nightly.seen import Seen
from raypan.scoring import formats
from raypan.scoring.engine import Answered, Engine, resumed
from raypan.storage import Uri

_ORIGIN = {"source": pa.string(), "model": pa.string(), "batch": pa.int64()}

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    scores: np.ndarray = field(default_factory=lambda: np.array(reference.histogram(np.empty(0))))
    resumed: int = 0

    def total(self, count: str) -> int:
        return sum(each[count] for each in self.inputs.values())


class Batch:
    def __init__(self, ledger: Ledger, engine: Engine, scratch: Uri, allowance: int) -> None:
        self.outcome = Outcome()
        self._ledger, self._engine, self._scratch = ledger, engine, scratch
        self._stager = Stager(scratch, engine.mapper, allowance)
        self._known = ledger.inputs()
        self._sources: dict[Part, str] = {}
        self._rejects: list[Reject] = []

    def read(self, arrival: Arrival) -> None:
        """One input's fault keeps no other from being scored."""
        try:
            prepared = self._engine.predictor.task.stage(arrival.source, self._stager, False)
        except (UserError, OSError) as error:
            if arrival.has_changed() or arrival.may_be_unfinished():
                self.outcome.waiting.append(arrival.name)
            else:
                self.outcome.failed[arrival.name] = str(error)
            return
        if arrival.has_changed() or (prepared.rejects and arrival.may_be_unfinished()):
            self.outcome.waiting.append(arrival.name)
        else:
            self._take(arrival, prepared)

    def publish(self, date: str, model: str, run: str) -> bool:
        """False if another run has published this batch."""
        ledger, outcome, drafts = self._ledger, self.outcome, {}
        if not outcome.inputs:
            return not ledger.is_overtaken()
        # A run's own scratch folder goes when it ends, and a draft must outlive that.
        folder, stem = ledger.work / f"drafts{self._scratch.name}", f"{ledger.batch:08}"
        if self._sources:
            prepared = Prepared(list(self._sources), self._stager.store)
            answered = self._engine.answer(prepared, ledger.work)
            outcome.resumed = resumed(answered)
            schema = pa.schema([*self._engine.predictor.task.answer_schema, *_ORIGIN.items()])
            drafts[f"date={date}/batch-{stem}.parquet"] = draft = folder / "answers"
            formats.write_parquet(self._tables(answered, model, schema), schema, draft)
        if self._rejects:
            drafts[f"_rejects/{date}-{stem}.jsonl"] = draft = folder / "rejects"
            formats.write_rejects(self._rejects, draft)
        outcome.files = list(drafts)
        predictor = self._engine.predictor
        about = {"raypan": __version__, "task": predictor.task.name, "date": date, "run": run}
        scorer = {"model": predictor.fingerprint(), "model_version": model}
        return ledger.commit(about | scorer | {"inputs": outcome.inputs}, drafts)

    def _take(self, arrival: Arrival, prepared: Prepared) -> None:
        fingerprint, folder = prepared.fingerprint(), self._ledger.seen
        copies = (each for each in self._known.values() if each["fingerprint"] == fingerprint)
        earlier = self._known.get(arrival.name) or next(copies, None)
        seen = Seen.read(folder / earlier["seen"]) if earlier else Seen()
        parts, seen = seen.sift(prepared.parts)
        name = earlier["seen"] if earlier else ""
        if parts or not earlier:
            name = f"{self._ledger.batch:08}-{arrival.stamp}-{fingerprint}.parquet"
            seen.write(folder / name)
        self._sources |= dict.fromkeys(parts, arrival.name)
        self._rejects += prepared.rejects
        fresh = sum(part.rows for part in parts)
        self._known[arrival.name] = self.outcome.inputs[arrival.name] = {
            "stamp": arrival.stamp,
            "fingerprint": fingerprint,
            "seen": name,
            "records": fresh,
            "unchanged": len(prepared) - fresh,
            "rejects": len(prepared.rejects),
        }
        log.info(f"{arrival.name}: {fresh:,} of {len(prepared):,} rows are new or changed")

    def _tables(
        self, answered: list[Answered], model: str, schema: pa.Schema
    ) -> Iterator[pa.Table]:
        task = self._engine.predictor.task
        for each in answered:
            table = each.read(task)
            values = task.flattened(table)["value"].drop_null().to_numpy()
            self.outcome.scores += reference.histogram(values)
            origin = self._sources[each.shard.part], model, self._ledger.batch
            more = [pa.repeat(value, len(table)) for value in origin]
            yield pa.table([*table.columns, *more], schema=schema)
