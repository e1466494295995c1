"""A real S3 server, SeaweedFS, with credentials of its own."""

import os
import secrets
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from raypan.cluster import local
from raypan.utils.environment import variables
from tests import programs

SEAWEEDFS = "seaweedfs=4.18"
BUCKET = "raypan"
_PARTS = "master", "volume", "filer", "s3"


def client(environment):
    import boto3
    from botocore.config import Config

    return boto3.client(
        "s3",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
        region_name=environment["AWS_DEFAULT_REGION"],
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )


@contextmanager
def server(folder, address="127.0.0.1"):
    """Yields the variables that lead pyarrow, boto3 and MLflow to it."""
    from botocore.exceptions import BotoCoreError, ClientError

    names = [f"{part}.{kind}" for part in _PARTS for kind in ("port", "port.grpc")]
    ports = dict(zip(names, local.free_ports(len(names)), strict=True))
    environment = {
        "AWS_ENDPOINT_URL": f"http://{address}:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    command = [
        *(programs.installed(SEAWEEDFS) / "bin" / "weed", "-logtostderr", "server"),
        *("-dir=.", f"-ip={address}", "-master.telemetry=false", "-master.peers=none"),
        *("-s3", "-s3.port.iceberg=0"),
        *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    store = client(environment)

    def takes_writes():
        with suppress(BotoCoreError, ClientError):
            if not store.list_buckets()["Buckets"]:
                store.create_bucket(Bucket=BUCKET)
            return store.put_object(Bucket=BUCKET, Key=".ready", Body=b"ready")

    # One volume is enough. Writes in the server's first 15 seconds wait until they are over.
    one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    options = {"cwd": folder, "env": os.environ | environment | one_volume}
    with programs.running(command, folder / "s3.log", takes_writes, **options) as process:
        try:
            yield environment
        finally:
            process.kill()  # Its own way out takes seconds, to save what nobody will read.
            for part in _PARTS:
                socket = f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock"
                Path(socket).unlink(missing_ok=True)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def s3_client(s3):
    return client(s3)


@pytest.fixture
def bucket(s3):
    """`s3://BUCKET/FOLDER`, empty, which this process and its new children can reach."""
    with variables(s3):
        yield f"s3://{BUCKET}/{secrets.token_hex(4)}"
