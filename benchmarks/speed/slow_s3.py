"""This module runs a real S3 server that answers as late as one across a network does."""

import multiprocessing
import re
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tests import s3

BUCKET = s3.BUCKET
_METHODS = ("GET", "HEAD", "PUT", "POST", "DELETE")
_REQUEST = re.compile(rf"({'|'.join(_METHODS)}) \S+ HTTP/1\.1\r\n".encode())
_BUFFER_BYTES = 2**20


class SlowS3(dict[str, str]):
    """This dictionary holds the environment variables that lead to the server through the proxy."""

    def __init__(self, direct: Mapping[str, str], port: int, counts: Any) -> None:
        super().__init__(direct, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
        self.direct = dict(direct)  # Without the delay, for uploading a benchmark's inputs.
        self._counts = counts

    def requests(self) -> Counter[str]:
        """Return how many requests have passed so far, by method."""
        return +Counter(dict(zip(_METHODS, self._counts, strict=True)))


@contextmanager
def slow_s3(folder: Path, seconds: float = 0.03) -> Iterator[SlowS3]:
    """Start a new server, which keeps `s3://BUCKET` in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with s3.server(folder) as direct, delayed(direct, seconds) as slow:
        yield slow


@contextmanager
def delayed(direct: Mapping[str, str], seconds: float) -> Iterator[SlowS3]:
    """Start a proxy in front of a running server. It has its own process, and so its own GIL."""
    processes, url = multiprocessing.get_context("spawn"), urlsplit(direct["AWS_ENDPOINT_URL"])
    counts = processes.Array("q", len(_METHODS))
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        arguments = listener, (url.hostname, url.port), seconds, counts
        proxy = processes.Process(target=_serve, args=arguments, daemon=True)
        proxy.start()
        try:
            yield SlowS3(direct, listener.getsockname()[1], counts)
        finally:
            proxy.kill()
            proxy.join()


def _serve(listener: socket.socket, server: tuple[str, int], seconds: float, counts: Any) -> None:
    while True:
        arguments = listener.accept()[0], server, seconds, counts
        threading.Thread(target=_relay, args=arguments, daemon=True).start()


def _relay(client: socket.socket, address: tuple[str, int], seconds: float, counts: Any) -> None:
    """A client waits for each answer, so a request's first line always starts a read."""
    with client, socket.create_connection(address) as server:
        for each in client, server:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
        answers.start()
        with suppress(OSError):
            while data := client.recv(_BUFFER_BYTES):
                if request := _REQUEST.match(data):
                    with counts.get_lock():
                        counts[_METHODS.index(request[1].decode())] += 1
                    time.sleep(seconds)
                server.sendall(data)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)
        answers.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(_BUFFER_BYTES))
    with suppress(OSError):
        while size := source.recv_into(buffer):
            sink.sendall(buffer[:size])
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
