"""`python -m raypan.cluster.node OPTION ...`: `ray start`, for a node that a scheduler lends.

It calls nobody, stays in the foreground, and on SIGTERM ends its own processes and no other Ray.
"""

import os
import signal
import subprocess
import sys

from raypan.cluster import isolation, local
from raypan.utils.environment import offline_variables

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with isolation.folders() as (home, folder):
        node = subprocess.Popen(
            [*local.RAY, "start", "--block", f"--temp-dir={folder}", *sys.argv[1:]],
            env=os.environ | offline_variables() | {"HOME": str(home)},
            start_new_session=True,
        )
        try:
            sys.exit(node.wait())
        except KeyboardInterrupt:
            local.stop(node)
