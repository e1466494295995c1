"""The MLflow store. MLflow's own client would create or migrate a database, so it gets none."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from raypan.cluster.doctor import storage
from raypan.cluster.doctor.finding import SECONDS_TO_ANSWER, Fault
from raypan.tracking import location
from raypan.utils.errors import first_line

_NAME = "MLFLOW_TRACKING_URI or --tracking-uri"


def check(given: str | None) -> str:
    uri = location.resolve(given)
    if file := location.sqlite_file(uri):
        return _file(file)
    return _database(uri) if uri.startswith(("postgresql", "mysql", "mssql")) else _server(uri)


def _file(file: Path) -> str:
    storage.writable(str(file.parent))
    if not file.exists():
        return f"the first job will create {file}"
    if not os.access(file, os.R_OK | os.W_OK):
        raise Fault(f"{file} cannot be written to", f"change its permissions, or {_NAME}")
    try:
        with closing(
            sqlite3.connect(f"{file.as_uri()}?mode=ro", SECONDS_TO_ANSWER, uri=True)
        ) as db:
            (runs,) = db.execute("SELECT count(*) FROM runs").fetchone()
    except sqlite3.Error as error:
        raise Fault(f"{file} is no MLflow store: {error}", f"move it, or change {_NAME}") from None
    return f"{file} holds {runs:,} run(s)"


def _database(uri: str) -> str:
    import sqlalchemy

    try:
        sqlalchemy.create_engine(uri).connect().close()
    except sqlalchemy.exc.SQLAlchemyError as error:
        fix = f"start the database, or correct the address and password in {_NAME}"
        raise Fault(f"{uri}: {first_line(error)}", fix) from None
    return f"{uri} accepts connections"


def _server(uri: str) -> str:
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(SECONDS_TO_ANSWER)
    from mlflow import MlflowClient, MlflowException

    try:
        MlflowClient(uri, uri).search_experiments(max_results=1)
    except MlflowException as error:
        if "Host header" in str(error):
            fix = "add this host and port to `mlflow server --allowed-hosts`"
            raise Fault(f"MLflow at {uri} refuses to be called by this name", fix) from None
        if error.get_http_status_code() in (401, 403):
            fix = "set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and _PASSWORD"
            raise Fault(f"MLflow at {uri} refuses these credentials", fix) from None
        fix = f"start `mlflow server` there, or correct {_NAME}"
        raise Fault(f"no MLflow server answers at {uri}", fix) from None
    return f"MLflow answers at {uri}"
