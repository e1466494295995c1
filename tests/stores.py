"""A disk, two S3 servers and an emulator of Google Cloud Storage, each as an empty place."""

import json
import os
import re
import secrets
import socket
import sys
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from raypan.cluster import local
from raypan.storage.uri import Uri
from tests import programs, s3

MINIO = "minio-server"
PREFIX = "team"
ODD = "run #1, 100% über"  # A name that a URL would have to escape.

_OBJECTS = "s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"
_ONE_PREFIX = [
    {"Action": _OBJECTS, "Resource": f"arn:aws:s3:::{s3.BUCKET}/{PREFIX}/*"},
    {
        "Action": "s3:ListBucket",
        "Resource": f"arn:aws:s3:::{s3.BUCKET}",
        "Condition": {"StringLike": {"s3:prefix": f"{PREFIX}/*"}},
    },
]


@dataclass(frozen=True)
class Store:
    root: str
    environment: dict[str, str] = field(default_factory=dict)
    options: str = ""

    def __truediv__(self, name):
        """As a user would type it."""
        return f"{self.root}/{name}{self.options}"

    def put(self, name, rows):
        Uri.of(self / name).write("".join(json.dumps(row) + "\n" for row in rows).encode())
        return self / name

    def upload(self, folder, name):
        for file in Path(folder).iterdir():
            (Uri.of(self / name) / file.name).write(file.read_bytes())
        return self / name


@contextmanager
def disk(folder):
    yield Store(str(folder))


@contextmanager
def seaweedfs(folder):
    with s3.server(folder) as environment:
        yield on_s3(f"s3://{s3.BUCKET}/{PREFIX}", environment)


def on_s3(root, environment):
    """The address is in the URI too, because a process keeps one connection for each URI's root."""
    return Store(root, environment, f"?endpoint_override={environment['AWS_ENDPOINT_URL']}")


@contextmanager
def minio(folder):
    """Its credentials are those of a role that is limited to one prefix."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    (port,), key, secret = local.free_ports(1), secrets.token_hex(8), secrets.token_hex(16)
    address = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_DEFAULT_REGION": "us-east-1"}
    owner = s3.client(address | {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret})
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "HOME": str(folder)}
    settings |= dict.fromkeys(("MINIO_BROWSER", "MINIO_UPDATE"), "off")
    program = programs.installed(MINIO) / "bin" / "minio"
    command = program, "server", "--quiet", f"--address=127.0.0.1:{port}", folder / "data"

    def has_bucket():
        with suppress(BotoCoreError, ClientError):
            return owner.create_bucket(Bucket=s3.BUCKET)

    with programs.running(command, folder / "minio.log", has_bucket, env=os.environ | settings):
        session = boto3.Session(key, secret, region_name="us-east-1")
        rights = [each | {"Effect": "Allow"} for each in _ONE_PREFIX]
        role = session.client("sts", endpoint_url=address["AWS_ENDPOINT_URL"]).assume_role(
            RoleArn="arn:aws:iam::000000000000:role/team",
            RoleSessionName="tests",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": rights}),
        )["Credentials"]
        address["AWS_ACCESS_KEY_ID"] = role["AccessKeyId"]
        address["AWS_SECRET_ACCESS_KEY"] = role["SecretAccessKey"]
        address["AWS_SESSION_TOKEN"] = role["SessionToken"]
        yield on_s3(f"s3://{s3.BUCKET}/{PREFIX}", address)


@contextmanager
def gcs(folder):
    """Its role has rights to objects alone: a proxy refuses every request about the bucket."""
    (port,) = local.free_ports(1)
    command = sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory", "--quiet"
    command += "--host=127.0.0.1", f"--port={port}", f"--default-bucket={s3.BUCKET}"

    class ObjectsOnly(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if re.fullmatch(r"/storage/v1/b(/[^/?]+)?/?(\?.*)?", self.path):
                return self.send_error(403, "storage.buckets.get is denied")
            with closing(HTTPConnection("127.0.0.1", port)) as emulator:
                emulator.request(self.command, self.path, body, dict(self.headers))
                answer = emulator.getresponse()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                with suppress(ConnectionError):  # pyarrow hangs up once it has read enough.
                    return self.wfile.write(answer.read())

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    with (
        programs.running(command, folder / "gcs.log", lambda: listens(port), cwd=folder),
        programs.serving(ObjectsOnly) as address,
    ):
        options = f"?endpoint_override={address}&scheme=http&retry_limit_seconds=20"
        yield Store(f"gs://anonymous@{s3.BUCKET}/{PREFIX}", {}, options)


def listens(port, host="127.0.0.1"):
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False
