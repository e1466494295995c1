"""`python -m raypan.cluster [COMMAND ...]`: a command, or a shell, with a private cluster."""

import os
import signal
import subprocess
import sys

from raypan.cluster.local import local_cluster
from raypan.utils.errors import UserError

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with local_cluster() as cluster:
            print(f"Ray is up at {cluster.dashboard}, until this ends", file=sys.stderr)
            jobs = {"RAY_API_SERVER_ADDRESS": cluster.dashboard}
            command = sys.argv[1:] or [os.environ.get("SHELL", "sh")]
            sys.exit(subprocess.call(command, env=os.environ | cluster.environment | jobs))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted")
