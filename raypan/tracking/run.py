"""One job's MLflow run. Only the job's driver writes to it, and no write waits or raises."""

import json
import logging
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from mlflow import MlflowClient

from raypan import __version__
from raypan.core.predictor import Predictor
from raypan.storage.listing import printable
from raypan.storage.uri import Uri
from raypan.tracking import location, provenance
from raypan.tracking.client import Unreachable, exclusive, experiment_id, reopen_run
from raypan.tracking.outbox import Outbox, send_kept
from raypan.utils.errors import UserError, first_line
from raypan.utils.redaction import cleaned, masked, redacted

log = logging.getLogger(__name__)

_LONGEST_VALUE, _LONGEST_NAME = 5000, 500


class Run:
    """Logs a job's results to MLflow. As a context manager, it also sets the run's status."""

    def __init__(self, uri: str, id_: str, keep: Uri | None) -> None:
        self.uri, self.id, self._outbox = uri, id_, Outbox(uri, id_, keep)

    @classmethod
    def start(
        cls,
        uri: str | None,
        experiment: str,
        name: str,
        job: str,
        parent: str | None = None,
        keep: Uri | None = None,
    ) -> Self:
        """Create a run in a store that is up. If it goes down later, results wait in `keep`."""
        tags = {"raypan.job": job, "raypan.version": __version__, **provenance.tags()}
        if parent:
            tags["mlflow.parentRunId"] = parent
        with exclusive(uri := location.resolve(uri)) as client:
            made = client.create_run(experiment_id(client, experiment), None, tags, redacted(name))
        log.info(f"MLflow run {made.info.run_id} in {redacted(uri)}")
        if keep:
            send_kept(uri, keep)
        return cls(uri, made.info.run_id, keep)

    @classmethod
    def reopen(cls, uri: str | None, id_: str, keep: Uri | None = None) -> Self:
        """Go on with an earlier run, even while the store is down.

        Raises:
            UserError: If the store has no such run, or this user may not write to it.
        """
        uri = location.resolve(uri)
        try:
            with suppress(Unreachable), exclusive(uri) as client:
                reopen_run(client, id_)
                if keep:
                    send_kept(uri, keep, but=id_)
        except UserError as error:
            log.warning(f"run {id_} cannot be continued, so a new one begins. {error}")
            raise
        log.info(f"MLflow run {id_} in {redacted(uri)}, again")
        run = cls(uri, id_, keep)
        run._outbox.put(("reopening", None))  # After the status that an earlier attempt kept.
        return run

    @classmethod
    def untracked(cls, uri: str | None) -> Self:
        """Return a run without an id, which discards everything logged to it."""
        return cls(location.resolve(uri), "", None)

    @property
    def client(self) -> MlflowClient:
        """Return MLflow's client, whose calls block and may raise, unlike this class's."""
        return self._outbox.client

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        status = "FINISHED"
        if error:
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            self.tags({"error": masked(first_line(error))})
        self._outbox.put(("status", [status, _now()]))
        self._outbox.close()

    def flush(self) -> bool:
        """Wait until MLflow has what was logged, and return False if it is down."""
        return bool(self.id) and self._outbox.flush()

    def params(self, values: Mapping[str, Any]) -> None:
        self._outbox.put(("params", {_name(key): _value(each) for key, each in values.items()}))

    def tags(self, values: Mapping[str, Any], prefix: str = "raypan.") -> None:
        if values:
            self._outbox.put(("tags", {prefix + key: _value(each) for key, each in values.items()}))

    def metrics(
        self,
        values: Mapping[str, float],
        step: int = 0,
        prefix: str = "",
        model_id: str | None = None,
    ) -> None:
        finite = {key: float(value) for key, value in values.items() if math.isfinite(value)}
        when = _now(), int(step), model_id
        self._outbox.put(("metrics", [[_name(prefix + k), v, *when] for k, v in finite.items()]))

    def dataset(self, context: str, place: Uri, digest: str, rows: int) -> None:
        """Log an input, with what it was for, such as `training`, and a hash of its content."""
        name = _value("/".join(place.path.split("/")[-2:]))[-_LONGEST_NAME:]
        about = {"name": name, "digest": digest[:32], "uri": _value(place), "rows": rows}
        self._outbox.put(("dataset", about | {"context": context}))

    def uses(self, predictor: Predictor, tag: str = "model") -> None:
        """Link the run to the model as it was logged, if that is in this store."""
        self.tags({tag: (fingerprint := predictor.fingerprint())})
        self._outbox.put(("model", {"run": predictor.metadata.run, "fingerprint": fingerprint}))

    def starts_from(self, parent: Predictor, name: str) -> None:
        """Record the model that training began with, and link to its page if it is registered."""
        self.uses(parent, "parent.model")
        made_by = parent.metadata.run
        self.tags({"parent.name": name} | ({"parent.run": made_by} if made_by else {}))
        if found := re.fullmatch(r"models:/([\w-]+)/(\d+)", name):
            self.describe(f"It starts from [{name}](#/models/{found[1]}/versions/{found[2]}).")

    def describe(self, markdown: str) -> None:
        self._outbox.put(("tags", {"mlflow.note.content": _value(markdown)}))

    def json(self, name: str, content: Mapping[str, Any]) -> None:
        text = json.dumps(cleaned(content), indent=2, default=str)
        self._outbox.put(("file", {"name": name, "text": text}))

    def text(self, name: str, content: str) -> None:
        self._outbox.put(("file", {"name": name, "text": redacted(content)}))


def _now() -> int:
    return int(time.time() * 1000)


def _name(key: str) -> str:
    """Replace the punctuation that MLflow refuses, so that `c@1` becomes `c_at_1`."""
    return re.sub(r"[^\w\-. /]", "_", key.replace("@", "_at_"))


def _value(value: object) -> str:
    shown = cleaned(value) if isinstance(value, str | list) else redacted(str(value))
    return printable(str(shown))[:_LONGEST_VALUE]
