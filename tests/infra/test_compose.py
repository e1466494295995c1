"""The Compose files as Compose's own client reads them, which needs no Docker engine."""

import json
import subprocess

import pytest

from tests import programs
from tests.infra import commands

pytestmark = pytest.mark.slow

FOLDER = programs.CHECKOUT / "infra" / "compose"
NAMES = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN"
SECRETS = {name: f"the-{name}" for name in NAMES}


def config(secrets, *files):
    client = programs.installed("docker-compose") / "bin" / "docker-compose"
    options = [f"--file={FOLDER / name}" for name in ("compose.yaml", *files)]
    command = [client, *options, "--env-file=/dev/null", "config", "--format=json"]
    return subprocess.run(command, env=secrets, capture_output=True, text=True)


@pytest.fixture(params=[[], ["gpu.yaml"]], ids=["cpu", "gpu"])
def services(request):
    done = config(SECRETS, *request.param)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("name", NAMES)
def test_a_secret_has_no_default(name):
    done = config(SECRETS | {name: ""})
    assert done.returncode and name in done.stderr


def test_ports_are_on_loopback_and_ray_wants_its_token(services):
    ports = [port for each in services.values() for port in each.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for name in "head", "worker":
        environment = services[name]["environment"]
        assert environment["RAY_AUTH_MODE"] == "token"
        assert environment["RAY_AUTH_TOKEN"] == SECRETS["RAY_AUTH_TOKEN"]


def test_the_commands_parse_and_hold_no_secret(services):
    for name in "mlflow", "head", "worker":
        commands.check(services[name]["command"])
    commands.check(services["head"]["healthcheck"]["test"][1:])
    lines = json.dumps([each.get("command") for each in services.values()])
    assert not [each for each in SECRETS.values() if each in lines]
