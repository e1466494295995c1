"""The record of what has been published: one numbered entry for each batch.

Creating an entry is atomic, and the run that creates it publishes the batch.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from raypan.corpus.reading.inventory import NotRead
from raypan.corpus.records import Source
from raypan.scoring import formats
from raypan.scoring.output import MODEL_WORK, WORK
from raypan.storage import exclusive_write, ownership
from raypan.storage.stamps import stamp
from raypan.storage.stored_file import checksum_of
from raypan.storage.uri import Uri, json_bytes
from raypan.utils.errors import UserError
from raypan.utils.hashing import digest_of
from raypan.utils.pipeline import prefetched

FORMAT = 1
FORMAT_WITH_STATE = 2  # An earlier release must not add to a data set whose state it cannot keep.
_ENTRIES_AT_ONCE = 32
_BATCH_WORK = rf"(drafts)?\.work-[0-9a-f]{{12}}|{MODEL_WORK}"
FOLDER = "_nightly"
_COLUMNS = "all-columns"  # It sorts before the batches, and does not match *.parquet.

Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Ledger:
    """The entries of a data set, as they were when it was read."""

    out: Uri
    entries: list[Entry]

    @classmethod
    def read(cls, out: Uri) -> Self:
        folder, entries = out / FOLDER / "ledger", list[Entry]()

        def read_entry(name: str) -> tuple[str, Any]:
            if folder.is_local and not (folder / name).entry().is_file:
                raise ownership.OutputConflict(folder / name)
            return name, (folder / name).read_json()

        names = (each for each in folder.children() if not each.startswith("."))
        for name, entry in prefetched(read_entry, names, _ENTRIES_AT_ONCE):
            has_state = isinstance(entry, dict) and "state" in entry
            expected = FORMAT_WITH_STATE if has_state else FORMAT
            if not isinstance(entry, dict) or entry.get("format") != expected:
                raise UserError(
                    f"{folder / name}: not in ledger format {FORMAT}; it may need a newer raypan"
                )
            if entry.get("batch") != len(entries) + 1:
                raise UserError(f"{folder}: damaged: entry {len(entries) + 1} is missing")
            entries.append(entry)
        return cls(out, entries)

    @property
    def batch(self) -> int:
        """Return the number of the next batch."""
        return len(self.entries) + 1

    @property
    def work(self) -> Uri:
        """Return the work folder that all attempts at the next batch share."""
        return self._work(self.batch)

    def inputs(self) -> dict[str, Entry]:
        """Return the latest record of each input, by name."""
        return {name: each for entry in self.entries for name, each in entry["inputs"].items()}

    def latest(self, key: str) -> Any:
        """Return the value of the last entry that has this key, or None."""
        return next((each[key] for each in reversed(self.entries) if key in each), None)

    def is_stale(self) -> bool:
        """Return whether the next batch has been published since."""
        return self._file(self.batch).exists()

    def commit(
        self, content: Entry, drafts: Mapping[str, Uri], replacing: Mapping[str, Uri] | None = None
    ) -> bool:
        """Publish each draft under its name, unless another run was first.

        The drafts in `replacing` take the place of files that earlier entries have published.
        """
        inside = len(self.out.path) + 1
        form = FORMAT_WITH_STATE if "state" in content else FORMAT
        entry: dict[str, Any] = {"format": form, "batch": self.batch}
        entry |= {**content, "files": {name: each.path[inside:] for name, each in drafts.items()}}
        if replacing:
            entry["replaces"] = {name: each.path[inside:] for name, each in replacing.items()}
        if not exclusive_write.create_if_absent(self._file(self.batch), json_bytes(entry)):
            return False
        Ledger(self.out, [*self.entries, entry]).complete()
        return True

    def complete(self) -> None:
        """Finish publishing the last entry, in case its run died. It is safe to repeat."""
        if not self.entries:
            return
        new = self.entries[-1]["files"]
        for name, draft in (new | self.entries[-1].get("replaces", {})).items():
            try:
                if (self.out / draft).exists():
                    if name in new:
                        self._check_free(name, self.out / draft)
                    (self.out / draft).move(self.out / name)
            except OSError:
                is_moved = name in new or not (self.out / draft).exists()
                if not (is_moved and (self.out / name).exists()):
                    raise
        outdated = self._seen_in(self.entries[:-1])
        if self.latest("state") is None:  # A state has hashes of its own.
            outdated -= {each["seen"] for each in self.inputs().values()}
        with suppress(OSError):  # A run that lost may still be writing there.
            for name in outdated.intersection(self.seen.files()):
                (self.seen / name).remove()
            for batch in self.batch - 1, self.batch - 2:
                self.clear_work(batch)

    def clear_work(self, batch: int) -> None:
        """Remove what the attempts at a completed batch have left in their work folder."""
        ownership.remove(self.out, ownership.named(self.out, _BATCH_WORK, f"{WORK}/{batch}"))
        self._work(batch).remove_if_empty()

    def answers_name(self, date: str) -> str:
        """Return the path of the next batch's answers in the data set."""
        return f"date={date}/batch-{self.batch:08}.parquet"

    def list_name(self, folder: str, date: str) -> str:
        """Return the path of a list that goes with the next batch, such as that of its rejects."""
        return f"{folder}/{date}-{self.batch:08}.jsonl"

    def publish_schema(self, schema: pa.Schema) -> None:
        """Put a file without rows first, where an earlier batch has other columns.

        Readers take a data set's columns from its first file.
        """
        names = sorted(name for entry in self.entries for name in entry["files"])
        batches = (self.out / name for name in names if name.startswith("date="))
        if not (first := next((each for each in batches if each.exists()), None)):
            return
        with first.open() as content:
            has_all = pq.read_schema(content).equals(schema)
        if not has_all:
            formats.write_parquet((), schema, first.parent / _COLUMNS)

    def check(self, date: str, lists: Sequence[str]) -> None:
        """Refuse files that block the next batch, unless another run has just published it."""
        for each in self.seen, self._file(self.batch).parent, self.work:
            ownership.check_folder(each)
        names = [self.answers_name(date), *(self.list_name(each, date) for each in lists)]
        try:
            ownership.check(self.out, names, ())
        except ownership.OutputConflict:
            if not self.is_stale():
                raise

    @staticmethod
    def _seen_in(entries: Sequence[Entry]) -> set[str]:
        inputs = (each for entry in entries for each in entry["inputs"].values())
        return {each["seen"] for each in inputs if "seen" in each}

    def _check_free(self, name: str, draft: Uri) -> None:
        """On S3, a run may die between copying a draft and deleting it."""
        there = checksum_of(self.out / name)
        if there and checksum_of(draft) not in (None, there):
            raise ownership.OutputConflict(self.out / name)

    @property
    def seen(self) -> Uri:
        return self.out / FOLDER / "seen"

    def _file(self, batch: int) -> Uri:
        return self.out / FOLDER / "ledger" / f"{batch:08}.json"

    def _work(self, batch: int) -> Uri:
        return self.out / WORK / str(batch)


class History:
    """What earlier nights have read of an inbox, and what they could not."""

    def __init__(self, ledger: Ledger, inbox: Source) -> None:
        self.inputs = ledger.inputs()
        self.inbox = str(inbox.uri.real)
        self.texts = stamp(inbox.texts) if inbox.texts else None
        self.lists_unread = not ledger.entries or "not_read" in ledger.entries[-1]
        self._reading = inbox.encoding, sorted(inbox.columns.items())
        self._exists = cache(lambda place: "://" in place or Uri.of(place).exists())
        self._read = {
            each["stamp"]: each for entry in ledger.entries for each in entry["inputs"].values()
        }
        left = [each for entry in ledger.entries for each in entry.get("not_read", ())]
        self._named = {each["file"] for each in left}
        self._left: dict[str, list[NotRead]] = {}
        for each in (each for each in left if "stamp" in each):
            own = self._left.setdefault(each["stamp"], [])
            own += {NotRead.from_json(each)} - set(own)

    def dataset(self, tonight: Mapping[str, Entry]) -> dict[str, Any]:
        """Describe all the inputs that have been read, with these, as one data set."""
        inputs = {**self.inputs, **tonight}
        fingerprint = digest_of(
            sorted((name, each["fingerprint"]) for name, each in inputs.items())
        )
        rows = sum(each["records"] + each["unchanged"] for each in inputs.values())
        return {"uri": self.inbox, "fingerprint": fingerprint, "rows": rows}

    def is_done(self, files: str) -> bool:
        """Return whether the input whose files have this stamp needs no more work."""
        if files not in self._read:
            return self.full_stamp(files) in self._left
        return not self.has_other_texts(files)

    def has_other_texts(self, files: str) -> bool:
        """Return whether these files were read with other `--texts`. Old entries do not say."""
        earlier = self._read.get(files)
        return bool(earlier and self.texts and earlier.get("texts", "") not in (None, self.texts))

    def unread_in(self, files: str) -> list[NotRead]:
        """Return the files of this input that an earlier night could not read."""
        return self._left.get(self.full_stamp(files), [])

    def full_stamp(self, files: str) -> str:
        """Add the reading options to a stamp: under another `--column`, a table may be readable."""
        return digest_of(files, self._reading)

    def is_new(self, left: NotRead) -> bool:
        return left.file not in self._named

    def source_of(self, name: str) -> str:
        """Return an input's name in the output, or its full path if another inbox has that name."""
        full, earlier = f"{self.inbox}/{name}", self.inputs.get(name)
        is_taken = earlier and not self._is_from_here(earlier)
        return full if is_taken or full in self.inputs else name

    def _is_from_here(self, earlier: Entry) -> bool:
        """An inbox that no longer exists is assumed to have moved here."""
        inbox = earlier.get("inbox", self.inbox)
        return inbox == self.inbox or not self._exists(inbox)
