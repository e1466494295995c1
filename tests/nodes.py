"""Machines that reach only each other, and Ray nodes on them.

A machine has its own network, processes and temporary folder. Nothing of it outlives the test.
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from raypan.cluster import isolation, local
from tests import programs

SWITCH = "10.77.0.1"
UNSHARE = "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"


def possible(*how):
    tools = all(map(shutil.which, ["ip", "nsenter", "unshare"]))
    return tools and not subprocess.run([*UNSHARE, *how, "true"], capture_output=True).returncode


def run(enter, *commands):
    subprocess.run([*enter, "sh", "-ec", "\n".join(commands)], check=True)


@contextmanager
def namespaces():
    """Yields their first process. Killing it kills every other one in them at once."""
    command = *UNSHARE, "sh", "-c", "sleep infinity & wait"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as holder:
        try:
            while not psutil.Process(holder.pid).children(recursive=True)[1:]:
                assert holder.poll() is None
                time.sleep(0.02)
            yield psutil.Process(holder.pid).children()[0]
        finally:
            holder.kill()


@dataclass
class Machine:
    address: str
    init: psutil.Process
    folder: Path  # Its temporary folder, as seen from outside.
    environment: dict[str, str]

    def command(self, *words, cwd="/"):
        enter = "nsenter", f"--target={self.init.pid}", "--net", "--mount", "--pid", f"--wd={cwd}"
        return [*enter, *map(str, words)]

    def processes(self, saying):
        """Those on this machine whose command line has these words."""
        own, found = os.readlink(f"/proc/{self.init.pid}/ns/pid"), []
        for each in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{each.pid}/ns/pid") == own and saying in " ".join(
                    each.cmdline()
                ):
                    found.append(each)
        return found

    def lose(self):
        self.init.kill()
        self.init.wait(30)


class Network(ExitStack):
    """Machines on one switch. `switch` is what a command starts with to run beside the switch."""

    def __init__(self, folder, switch=()):
        super().__init__()
        self._folder, self._switch, self._count = folder, switch, 1
        self._home, root = self.enter_context(isolation.folders())
        self.temporary = root / "t"
        self.temporary.mkdir()
        run(
            switch,
            "ip link add name switch type bridge",
            f"ip address add {SWITCH}/24 dev switch",
            "ip link set dev switch up",
            "ip link set dev lo up",
        )
        self.callback(run, switch, "ip link delete dev switch")

    def machine(self, variables):
        self._count += 1
        address, port = f"10.77.0.{self._count}", f"port{secrets.token_hex(4)}"
        environment = os.environ | variables
        environment |= {
            "HOME": str(self._home),
            "TMPDIR": str(self.temporary),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONUNBUFFERED": "1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "GLOO_SOCKET_IFNAME": "wire",
        }
        init = self.enter_context(namespaces())
        machine = Machine(address, init, self._folder / address, environment)
        machine.folder.mkdir()
        run(
            self._switch,
            f"ip link add name {port} type veth peer name wire netns {init.pid}",
            f"ip link set dev {port} master switch up",
        )
        run(
            machine.command(),
            f"mount --bind '{machine.folder}' '{self.temporary}'",
            f"ip address add {address}/24 dev wire",
            "ip link set dev wire up",
            "ip link set dev lo up",
            "ip route add default dev wire",  # Ray finds its own address by this route.
        )
        return machine

    def ray_node(self, *role, **variables):
        """A new machine that runs Ray, with one CPU."""
        machine = self.machine(variables)
        options = *role, "--block", "--num-cpus=1", f"--temp-dir={self.temporary}"
        command, log = machine.command(*local.RAY, "start", *options), machine.folder / "ray.log"

        def ready():
            return "runtime started" in log.read_text()

        self.enter_context(programs.running(command, log, ready, env=machine.environment))
        self.callback(lambda: machine.init.is_running() and machine.lose())
        return machine
