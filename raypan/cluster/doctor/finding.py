"""What a check says. It returns what it found, or raises a Fault."""

import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

SECONDS_TO_ANSWER = 3


class Fault(Exception):
    def __init__(self, found: str, fix: str) -> None:
        super().__init__(found, fix)
        self.found, self.fix = found, fix


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    fix: str | None = None  # Only a fault has one.

    def __str__(self) -> str:
        line = f"{'FAULT' if self.fix else 'ok':6}{self.subject:10}{self.found}"
        return f"{line}\n{'':16}Fix: {self.fix}" if self.fix else line


def reach(uri: str, fix: str) -> None:
    """Libraries retry a closed port for minutes."""
    parts = urlsplit(uri)
    try:
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        port = None
    if not parts.hostname or not port:
        raise Fault(f"{uri} does not name a host and a port", fix)
    try:
        socket.create_connection((parts.hostname, port), SECONDS_TO_ANSWER).close()
    except OSError as error:
        raise Fault(f"{uri} does not answer: {error.strerror or error}", fix) from None
