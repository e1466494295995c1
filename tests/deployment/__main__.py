"""Installs the services, then runs the tests where they cannot reach this machine's network."""

import os
import sys

import pytest

from tests import nodes, programs, s3, stores
from tests.deployment import ISOLATED, KUBERNETES, POSTGRESQL, SOCAT

as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
if not nodes.possible(*as_root):
    sys.exit(
        "Error: the cluster tests need `ip`, `nsenter`, `unshare` and the right to make namespaces."
        "\nRun them as root (in a container, with --privileged), or allow user namespaces."
    )
try:
    for package in POSTGRESQL, s3.SEAWEEDFS, stores.MINIO, SOCAT, *KUBERNETES:
        programs.installed(package)
except pytest.skip.Exception as reason:
    sys.exit(f"Error: the cluster tests cannot start: each service {reason}")

# Under a shell, which as the first process reaps the orphans.
shell = "sh", "-c", 'ip link set dev lo up; "$@"; exit $?', "sh"
tests = *shell, sys.executable, "-m", "pytest", "-m", "deployment"
kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
os.execvpe("unshare", [*nodes.UNSHARE, *as_root, *tests, *sys.argv[1:]], kept | {ISOLATED: "1"})
