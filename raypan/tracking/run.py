"""One job's MLflow run. Only the job's driver writes to it."""

import logging
import math
import re
import time
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from raypan import __version__
from raypan.errors import first_line
from raypan.tracking import location, provenance
from raypan.tracking.client import exclusive, experiment_id

log = logging.getLogger(__name__)

_LONGEST_VALUE = 5000


class Run:
    def __init__(self, client: MlflowClient, id_: str) -> None:
        self.client, self.id = client, id_

    @classmethod
    def start(
        cls, uri: str | None, experiment: str, name: str, job: str, parent: str | None = None
    ) -> Self:
        tags = {"raypan.job": job, "raypan.version": __version__, **provenance.tags()}
        if parent:
            tags["mlflow.parentRunId"] = parent
        with exclusive(uri := location.resolve(uri)) as client:
            created = client.create_run(experiment_id(client, experiment), None, tags, name)
        log.info(f"MLflow run {created.info.run_id} in {location.redacted(uri)}")
        return cls(client, created.info.run_id)

    @classmethod
    def reopen(cls, uri: str | None, id_: str) -> Self:
        with exclusive(location.resolve(uri)) as client:
            client.restore_run(id_)
            client.update_run(id_, "RUNNING")
        return cls(client, id_)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        status = "FINISHED"
        if error:
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            self.tags({"error": first_line(error)})
        self.client.set_terminated(self.id, status)

    def params(self, values: Mapping[str, Any]) -> None:
        params = [Param(_name(key), _value(value)) for key, value in values.items()]
        self.client.log_batch(self.id, params=params)

    def tags(self, values: Mapping[str, Any]) -> None:
        tags = [RunTag(f"raypan.{key}", _value(value)) for key, value in values.items()]
        self.client.log_batch(self.id, tags=tags)

    def metrics(self, values: Mapping[str, float], step: int = 0, prefix: str = "") -> None:
        now = int(time.time() * 1000)
        finite = {key: value for key, value in values.items() if math.isfinite(value)}
        points = [Metric(_name(prefix + key), value, now, step) for key, value in finite.items()]
        self.client.log_batch(self.id, metrics=points)

    def describe(self, markdown: str) -> None:
        self.client.set_tag(self.id, "mlflow.note.content", markdown[:_LONGEST_VALUE])

    def json(self, name: str, content: Mapping[str, Any]) -> None:
        self.client.log_dict(self.id, dict(content), name)

    def text(self, name: str, content: str) -> None:
        self.client.log_text(self.id, content, name)


def _name(key: str) -> str:
    """MLflow refuses most punctuation, so `c@1` becomes `c_at_1`."""
    return re.sub(r"[^\w\-. /]", "_", key.replace("@", "_at_"))


def _value(value: object) -> str:
    return location.redacted(str(value))[:_LONGEST_VALUE]
