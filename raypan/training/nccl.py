"""Finds out how NCCL connects the workers, which it says only in its own log."""

import logging
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from raypan.training import distributed
from raypan.utils.environment import variables

log = logging.getLogger(__name__)

# As in "Channel 03/0 : 15[7] -> 6[6] [send] via NET/IB/3/GDRDMA", or "via P2P/IPC/read".
_CONNECTION = re.compile(r"Channel .* via (NET/[^/\n]+|\w+)")
_TCP = "NET/Socket"


def connect() -> list[str]:
    """Run the group's first collective, and return the transports that NCCL chose for any worker.

    Every worker must call it. There are none if the user has asked for NCCL's log, and so has it.
    """
    with TemporaryDirectory(prefix="raypan-nccl-") as folder:
        file = Path(folder, "log")
        file.touch()
        wanted = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT", "NCCL_DEBUG_FILE": str(file)}
        is_taken = os.getenv("NCCL_DEBUG", "").upper() not in ("", "VERSION")
        with variables({} if is_taken else wanted):
            distributed.from_all(None)
        own = _CONNECTION.findall(file.read_text(errors="replace"))
    transports = sorted({each for found in distributed.from_all(own) for each in found})
    if _TCP in transports:
        log.warning(
            "NCCL sends gradients between nodes over TCP, which is slow. For InfiniBand or RoCE,"
            " each node needs libibverbs and an RDMA device"
        )
    return transports
