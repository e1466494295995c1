"""`python -m raypan.cluster [COMMAND ...]`: a command, or a shell, with a private cluster."""

import os
import signal
import subprocess
import sys
from argparse import REMAINDER, ArgumentParser

from raypan.cluster.local import local_cluster
from raypan.utils.errors import UserError


def main() -> int:
    """Run the command while a cluster is up, and return the command's exit status."""
    parser = ArgumentParser(
        "python -m raypan.cluster",
        description="Start a private Ray cluster on this machine, run a command in which"
        " `ray job submit` finds it, and stop the cluster when the command ends.",
    )
    parser.add_argument("command", nargs=REMAINDER, help="by default, your shell")
    command = parser.parse_args().command
    command = command[1:] if command[:1] == ["--"] else command
    print("Starting Ray on this machine", file=sys.stderr)
    with local_cluster() as cluster:
        print(f"Ray is ready at {cluster.dashboard}. Logs: {cluster.logs}", file=sys.stderr)
        jobs = {"RAY_API_SERVER_ADDRESS": cluster.dashboard}
        command = command or [os.environ.get("SHELL", "sh")]
        return subprocess.call(command, env=os.environ | cluster.environment | jobs)


if __name__ == "__main__":
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(main())
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted")
