"""How workers wait for each other, and what they say of their connection."""

import os
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import torch.distributed as dist

from raypan.training import distributed, nccl
from raypan.utils.environment import variables

NCCL_LOGS = [
    "a:9:11 [0] NCCL INFO Using network Socket\n"
    "a:9:11 [0] NCCL INFO Channel 00/02 :    0   1\n"
    "a:9:11 [0] NCCL INFO Channel 01/0 : 0[0] -> 1[1] via P2P/IPC/read\n",
    "b:8:12 [1] NCCL INFO Channel 03/0 : 1[1] -> 2[0] [send] via NET/Socket/3\n",
]


def late_for_a_meeting():
    dist.barrier()
    dist.group.WORLD.set_timeout(timedelta(seconds=1))
    try:
        time.sleep(2 * dist.get_rank())
        return distributed.from_all(dist.get_rank())
    finally:
        dist.group.WORLD.set_timeout(distributed.TIMEOUTS["gloo"])


def test_a_long_wait_for_another_worker_is_no_stuck_collective(on_two_workers):
    assert on_two_workers(late_for_a_meeting) == [[0, 1]] * 2


def connect(level):
    """There is no NCCL on a CPU, so the collective writes what NCCL's would."""
    gather = dist.all_gather_object

    def logging_gather(*given):
        if file := os.getenv("NCCL_DEBUG_FILE"):
            Path(file).write_text(NCCL_LOGS[dist.get_rank()])
        gather(*given)

    with (
        variables({"NCCL_DEBUG": level}),
        patch.object(dist, "all_gather_object", logging_gather),
        patch.object(nccl.log, "warning") as warning,
    ):
        return nccl.connect(), "over TCP" in str(warning.call_args)


def test_all_workers_transports_are_named_and_tcp_gets_a_warning(on_two_workers):
    assert on_two_workers(connect, "") == [(["NET/Socket", "P2P"], True)] * 2
    assert on_two_workers(connect, "INFO") == [([], False)] * 2
