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
from raypan.tracking.client import connect, logged_beside, logged_model, reopen_run
from raypan.tracking.location import KEPT
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import masked, redacted

log = logging.getLogger(__name__)

Entry = tuple[str, Any]  # A kind, and its content as JSON. Sending one twice does no harm.

ERROR = "raypan.error"

_FORMAT = 1
_SECONDS_BETWEEN_TRIES = 10
_SECONDS_FOR_AN_ANSWER = 30
_MOST_FAILURES_IN_A_ROUND = 20
_NEVER_ACCEPTED = "INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"
_RUN_STATES = "reopening", "status"


class _Queue:
    """Sends entries in a thread. One that fails holds up the rest only if it is `ordered`."""

    def __init__(self, send: Callable[[Entry], bool], ordered: bool) -> None:
        self._send, self._is_ordered = send, ordered
        self._entries: deque[Entry] = deque()
        self._changed = threading.Condition()
        self._failed_rounds = 0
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
        """Wait for one more round, as long as MLflow answers, and return whether all was sent."""
        with self._changed:
            rounds = self._failed_rounds
            self._changed.notify_all()
            while self._entries and self._failed_rounds == rounds:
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
                most = min(len(self._entries), _MOST_FAILURES_IN_A_ROUND)
                if failed and (self._is_ordered or failed >= most):
                    self._failed_rounds, failed = self._failed_rounds + 1, 0
                    self._changed.wait(_SECONDS_BETWEEN_TRIES)


class Outbox:
    """Sends a run's writes to MLflow, and keeps the unsent ones in a file that outlives the job.

    Records go in order. One that fails while MLflow is up, as for want of a permission, is set
    aside and tried again, so that it holds up no other. Artifacts may go to another store than the
    records, so they too have a queue of their own.
    """

    def __init__(self, uri: str, run: str, keep: Uri | None) -> None:
        self.uri, self.run = uri, run
        self.file = keep / f"{KEPT}{run}.json" if keep else None
        self._records = _Queue(self._try_record, ordered=True)
        self._refused = _Queue(self._try_refused, ordered=False)
        self._files = _Queue(self._try_alone, ordered=False)
        self._writing, self._warned = threading.Lock(), set[str]()
        self._is_down = self._is_kept = False
        self._newest_state: Entry | None = None
        if self.file and self.file.exists():
            self._is_kept = True
            self.put(*self.file.read_json()["entries"])

    @cached_property
    def client(self) -> MlflowClient:
        return connect(self.uri)

    def put(self, *entries: Entry) -> None:
        for entry in entries if self.run else ():
            if entry[0] in _RUN_STATES:
                self._newest_state = entry
            (self._files if entry[0] == "file" else self._records).put(entry)

    def flush(self) -> bool:
        """Wait for the records, and return False if MLflow is down."""
        return self._records.flush()

    def close(self) -> bool:
        """Try every entry once more, keep what is left, and return whether all was sent."""
        if self._is_down:
            self._keep()  # Now, because the job may be killed before the last try ends.
        try:
            return self._records.flush() and all([self._files.flush(), self._refused.flush()])
        finally:
            self._records.is_closed = self._refused.is_closed = self._files.is_closed = True
            self._report(self._keep())

    def _try_record(self, entry: Entry) -> bool:
        """Send the entry or set it aside. Return False if MLflow takes no request at all."""
        if self._is_down and self._outage():
            self._keep_while_open()
            return False
        if self._failure(entry):
            if cause := self._outage():
                if not self._is_down and not self._records.is_closed:
                    log.warning(f"MLflow takes no results, and the job goes on without it: {cause}")
                self._is_down = True
                self._keep_while_open()
                return False
            self._refused.put(entry)
        if self._is_down:
            log.info("MLflow takes results again")
            self._is_down = False
        return True

    def _try_refused(self, entry: Entry) -> bool:
        is_outdated = entry[0] in _RUN_STATES and entry is not self._newest_state
        return is_outdated or self._try_alone(entry)

    def _try_alone(self, entry: Entry) -> bool:
        if not (cause := self._failure(entry)):
            return True
        name = entry[1]["name"] if entry[0] == "file" else f"the run's {entry[0]}"
        if not (self._is_down or self._records.is_closed or name in self._warned):
            self._warned.add(name)
            log.warning(f"{name} could not be sent to MLflow, and will be tried again: {cause}")
        self._keep_while_open()
        return False

    def _failure(self, entry: Entry) -> str | None:
        """Send the entry, and return the cause if it should be tried again."""
        try:
            _send(self.client, self.run, *entry)
        except Exception as error:  # Each store and artifact store has errors of its own.
            if _is_retryable(error):
                return _cause(error)
            if (
                refusal := f"MLflow refused the run's {entry[0]}: {_cause(error)}"
            ) not in self._warned:
                self._warned.add(refusal)
                log.warning(refusal)
        return None

    def _outage(self) -> str | None:
        """Return why MLflow does not even show the run, as when it is down or a token expired."""
        try:
            self.client.get_run(self.run)
        except Exception as error:
            if _is_retryable(error):
                return _cause(error)
        return None

    def _unsent(self) -> list[Entry]:
        # Records are read first, so that one that is being set aside is not missed.
        records = self._records.unsent()
        return self._refused.unsent() + records + self._files.unsent()

    def _keep_while_open(self) -> None:
        if not self._records.is_closed:
            self._keep()

    def _keep(self) -> bool:
        """Save the unsent entries to the file, and return whether it now holds any."""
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


def _cause(error: Exception) -> str:
    return masked(first_line(error))[:200]


def _is_retryable(error: Exception) -> bool:
    return not isinstance(error, MlflowException) or error.error_code not in _NEVER_ACCEPTED


def send_kept(uri: str, folder: Uri, but: str | None = None) -> None:
    """Send the results that earlier jobs left unsent in a folder, except those of run `but`."""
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
            model = logged_model(client, **content) if content["run"] else None
            model = model or logged_beside(client, run, content["fingerprint"])
            if model and not _uses_model(client, run):
                client.log_inputs(run, models=[LoggedModelInput(model.model_id)])
        case "file":
            client.log_text(run, content["text"], content["name"])
        case "status":
            if content[0] == "FINISHED" and ERROR in client.get_run(run).data.tags:
                client.delete_tag(run, ERROR)  # An earlier attempt set it.
            client.set_terminated(run, *content)
        case "reopening":
            reopen_run(client, run)


def _new(params: Iterable[tuple[str, str]], logged: Iterable[str]) -> list[Param]:
    """Return the parameters that the run lacks. MLflow never changes one that it has."""
    return [Param(key, value) for key, value in params if key not in logged]


def _uses_model(client: MlflowClient, run: str) -> bool:
    return bool(client.get_run(run).inputs.model_inputs)


def _dataset(name: str, digest: str, uri: str, rows: int, context: str) -> DatasetInput:
    kind = uri.partition("://")[0] if "://" in uri else "local"
    source, profile = json.dumps({"uri": uri}), json.dumps({"num_rows": rows})
    dataset = Dataset(name, digest, kind, source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])
