"""The Compose file's S3 store, by its own commands, on a machine that stands for its container."""

import shlex
import subprocess
from contextlib import suppress

import yaml
from botocore.exceptions import BotoCoreError, ClientError

from tests import nodes, programs, s3, stores
from tests.deployment import SOCAT

KEYS = {"AWS_ACCESS_KEY_ID": "the-key", "AWS_SECRET_ACCESS_KEY": "the-secret"}


def listening(machine):
    lines = subprocess.check_output(machine.command("ss", "-Hltn"), text=True).splitlines()
    return {int(line.split()[3].rpartition(":")[2]) for line in lines}


def test_only_the_port_that_checks_credentials_can_be_reached(tmp_path):
    file = programs.CHECKOUT / "infra" / "compose" / "compose.yaml"
    services = yaml.safe_load(file.read_text())["services"]
    assert services["s3-port"]["network_mode"] == "service:s3"
    weed = programs.installed(s3.SEAWEEDFS) / "bin" / "weed"
    store = weed, *shlex.split(services["s3"]["command"].replace("/data", str(tmp_path)))
    program, *words = shlex.split(services["s3-port"]["command"])
    port = programs.installed(SOCAT) / "bin" / program, *words
    with nodes.Network(tmp_path) as network:
        machine = network.machine(KEYS)
        address = {"AWS_ENDPOINT_URL": f"http://{machine.address}:8333"}
        address["AWS_DEFAULT_REGION"] = "us-east-1"

        def answer(keys):
            try:
                return s3.client(address | keys).list_buckets()["ResponseMetadata"]
            except ClientError as error:
                return error.response["ResponseMetadata"]

        def is_ready():
            with suppress(BotoCoreError):
                return answer(KEYS)["HTTPStatusCode"] == 200

        for name, command, ready in ("port", port, lambda: True), ("store", store, is_ready):
            started = machine.command(*command), tmp_path / f"{name}.log", ready
            network.enter_context(programs.running(*started, env=machine.environment))
        network.callback(machine.lose)
        assert answer(KEYS | {"AWS_ACCESS_KEY_ID": "wrong"})["HTTPStatusCode"] == 403
        ports = listening(machine)
        assert 18334 in ports  # The gateway's gRPC port.
        assert [each for each in ports if stores.listens(each, machine.address)] == [8333]
