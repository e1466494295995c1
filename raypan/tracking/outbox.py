"""Queues of writes to MLflow. Background threads send them, so that the job never waits."""

import json
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from raypan.storage.uri import Uri
from raypan.tracking.client import connect, logged_model
from raypan.tracking.location import KEPT
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked, redacted

log = logging.getLogger(__name__)

Entry = tuple[str, Any]  # A kind, and its content as JSON. Sending one twice does no harm.

ERROR = "raypan.error"

_FORMAT = 1
_SECONDS_BETWEEN_TRIES = 10
_SECONDS_FOR_AN_ANSWER = 30


class _Queue:
    """If it is `ordered`, an entry that fails holds up the rest. Otherwise it goes to the end."""

    def __init__(self, send: Callable[[Entry], bool], ordered: bool) -> None:
        self._send, self._is_ordered = send, ordered
        self._entries: deque[Entry] = deque()
        self._changed = threading.Condition()
        self._failures = 0  # Rounds in which nothing could be sent.
        self._is_sending = self.is_closed = False

    def put(self, entry: Entry) -> None:
        with self._changed:
            self._entries.append(entry)
            if not self._is_sending:
                self._is_sending = True
                threading.Thread(target=self._send_all, daemon=True).start()

    def unsent(self) -> list[Entry]:
        with self._changed:
            return list(self._entries)

    def flush(self) -> bool:
        """Whether all was sent. It waits for one more try, and for as long as MLflow answers."""
        with self._changed:
            failures = self._failures
            self._changed.notify_all()
            while self._entries and self._failures == failures:
                if not self._changed.wait(_SECONDS_FOR_AN_ANSWER):
                    break
            return not self._entries

    def _send_all(self) -> None:
        failed = 0
        while True:
            with self._changed:
                if self.is_closed or not self._entries:
                    self._is_sending = False
                    return
                entry = self._entries[0]
            was_sent = self._send(entry)
            with self._changed:
                failed += not was_sent
                if was_sent:
                    self._entries.popleft()
                elif not self._is_ordered:
                    self._entries.rotate(-1)
                self._changed.notify_all()
                if failed and (self._is_ordered or failed >= len(self._entries)):
                    self._failures, failed = self._failures + 1, 0
                    self._changed.wait(_SECONDS_BETWEEN_TRIES)


class Outbox:
    """While MLflow is down, the entries are also in a file in `keep`, which outlives the job.

    Artifacts may go to another store than the rest, so they have a queue of their own.
    """

    def __init__(self, uri: str, run: str, keep: Uri | None) -> None:
        self.uri, self.run = uri, run
        self.file = keep / f"{KEPT}{run}.json" if keep else None
        self._records, self._files = _Queue(self._try, True), _Queue(self._try, False)
        self._writing, self._warned = threading.Lock(), set[str]()
        self._is_down = self._is_kept = False
        if self.file and self.file.exists():
            self._is_kept = True
            self.put(*self.file.read_json()["entries"])

    @cached_property
    def client(self) -> MlflowClient:
        return connect(self.uri)

    def put(self, *entries: Entry) -> None:
        for entry in entries if self.run else ():
            (self._files if entry[0] == "file" else self._records).put(entry)

    def flush(self) -> bool:
        """Whether all but the artifacts was sent."""
        return self._records.flush()

    def close(self) -> bool:
        if self._is_down:
            self._keep()  # Now, because the job may be killed before the last try ends.
        try:
            return self._records.flush() and self._files.flush()
        finally:
            self._records.is_closed = self._files.is_closed = True
            self._report(self._keep())

    def _try(self, entry: Entry) -> bool:
        kind, content = entry
        try:
            _send(self.client, self.run, kind, content)
        except Exception as error:  # Each store and artifact store has errors of its own.
            cause = masked(first_line(error))[:200]
            if isinstance(error, MlflowException) and error.error_code == "INVALID_PARAMETER_VALUE":
                log.warning(f"MLflow refused the run's {kind}: {cause}")
                return True
            if not self._records.is_closed:
                self._warn(entry, cause)
                self._keep()
            return False
        if self._is_down and kind != "file":
            log.info("MLflow answers again")
            self._is_down = False
        return True

    def _warn(self, entry: Entry, cause: str) -> None:
        if self._is_down:
            return
        if entry[0] != "file":
            self._is_down = True
            log.warning(f"MLflow does not answer, and the job goes on without it: {cause}")
        elif (name := entry[1]["name"]) not in self._warned:
            self._warned.add(name)
            log.warning(f"{name} could not be uploaded to MLflow, and will be tried again: {cause}")

    def _unsent(self) -> list[Entry]:
        return self._records.unsent() + self._files.unsent()

    def _keep(self) -> bool:
        """Saves the unsent entries to the file. False if there are none, or saving failed."""
        with self._writing, suppress(OSError, UserError):
            if self.file and (entries := self._unsent()):
                about = {"format": _FORMAT, "store": redacted(self.uri), "run": self.run}
                self.file.write_json(about | {"entries": entries})
                self._is_kept = True
                return True
            if self.file and self._is_kept:
                self.file.remove()
        return False

    def _report(self, is_kept: bool) -> None:
        lacks = f"MLflow at {redacted(self.uri)} lacks some results of run {self.run}"
        if is_kept:
            log.warning(f"{lacks}. They are kept in {self.file}, and the next job here sends them")
        elif self._unsent():
            log.warning(f"{lacks}, and they could not be kept")


def send_kept(uri: str, folder: Uri, but: str | None = None) -> None:
    """Sends the results that earlier jobs left unsent in a folder, except those of run `but`."""
    for name in filter(lambda name: name.startswith(KEPT), folder.files()):
        with suppress(OSError, UserError):  # Another job may have sent and removed it.
            kept = (folder / name).json_object()
            is_ours = kept.get("format") == _FORMAT and kept.get("store") == redacted(uri)
            if is_ours and kept["run"] != but and Outbox(uri, kept["run"], folder).close():
                log.info(f"Sent the kept results of run {kept['run']} to MLflow")


def _send(client: MlflowClient, run: str, kind: str, content: Any) -> None:
    match kind:
        case "metrics":
            client.log_batch(run, metrics=[Metric(*point) for point in content])
        case "params":
            client.log_batch(run, params=_new(content.items(), client.get_run(run).data.params))
        case "tags":
            client.log_batch(run, tags=[RunTag(*each) for each in content.items()])
        case "dataset":
            client.log_inputs(run, datasets=[_dataset(**content)])
        case "model":
            if (model := logged_model(client, **content)) and not _uses_model(client, run):
                client.log_inputs(run, models=[LoggedModelInput(model.model_id)])
        case "file":
            client.log_text(run, content["text"], content["name"])
        case "status":
            if content[0] == "FINISHED" and ERROR in client.get_run(run).data.tags:
                client.delete_tag(run, ERROR)  # An earlier attempt set it.
            client.set_terminated(run, *content)
        case "reopening":
            client.restore_run(run)
            client.update_run(run, "RUNNING")


def _new(params: Iterable[tuple[str, str]], logged: Iterable[str]) -> list[Param]:
    """MLflow never changes a parameter, so a resumed run keeps its first ones."""
    return [Param(key, value) for key, value in params if key not in logged]


def _uses_model(client: MlflowClient, run: str) -> bool:
    return bool(client.get_run(run).inputs.model_inputs)


def _dataset(name: str, digest: str, uri: str, rows: int, context: str) -> DatasetInput:
    kind = uri.partition("://")[0] if "://" in uri else "local"
    source, profile = json.dumps({"uri": uri}), json.dumps({"num_rows": rows})
    dataset = Dataset(name, digest, kind, source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])
