"""Between a job's driver and its workers: events one way, and the request to stop the other."""

import asyncio
from typing import Any

import ray


class Mailbox:
    """An actor. Events pass through it pickled, so that it imports nothing heavy."""

    def __init__(self) -> None:
        self._events: asyncio.Queue[bytes] = asyncio.Queue()
        self._stop = asyncio.Event()

    async def put(self, event: bytes) -> None:
        self._events.put_nowait(event)

    async def get(self) -> bytes:
        return await self._events.get()

    async def stop(self) -> None:
        self._stop.set()

    async def stopping(self) -> None:
        await self._stop.wait()


def open_mailbox() -> Any:
    """On the driver's node, so that losing another node does not take it."""
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return ray.remote(num_cpus=0, label_selector=here)(Mailbox).remote()
