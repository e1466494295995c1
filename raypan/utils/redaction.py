"""Keeps the secrets of URIs and of the environment out of what raypan shows and stores."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO
from urllib.parse import parse_qsl, quote, unquote

_AFTER_SCHEME = re.compile(r"(?<=://)[^\s'\"<>]+")
_LOGIN = re.compile(r"(?:[^/?:]*:.*|[^/?]*)@", re.DOTALL)  # A password may hold any character.
_OPTIONS = re.compile(r"\?[\w.-]+=")
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|sig|credential", re.IGNORECASE)
_VARIABLES = (
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN", "RAY_AUTH_TOKEN"),
    *("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"),
    *("DATABRICKS_TOKEN", "MLFLOW_UC_OSS_TOKEN"),
)
_SHORTEST_WORD = 4  # Masking a shorter one would garble every line.

_parts: dict[str, str] = {}  # Secret parts of the user's URIs, each with its replacement.
_words: set[str] = set()


def remember(values: Iterable[str]) -> None:
    """Record the secrets in these URIs, because a library's message may quote only a part."""
    for value in values:
        if not (rest := value.partition("://")[2]) or _bare(rest) == rest:
            continue
        _parts[f"://{rest}"] = f"://{_bare(rest)}"
        if login := _LOGIN.match(rest):
            _parts[f"://{login[0]}"] = "://"
            _add_words(login[0][:-1].split(":", 1)[-1])
        if options := _OPTIONS.search(rest):
            for name, option in parse_qsl(rest[options.start() + 1 :]):
                if _SECRET_NAME.search(name):
                    _add_words(option)


def remember_environment() -> None:
    """Record the secrets in the variables that lead to services."""
    remember(os.environ.get(name, "") for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"))
    for name in _VARIABLES:
        _add_words(os.environ.get(name, ""))


def redacted(text: str) -> str:
    """Return the text without the user, password and options of any URI in it."""
    if "://" not in text:
        return text
    for part in sorted(_parts, key=len, reverse=True):
        text = text.replace(part, _parts[part])
    return _AFTER_SCHEME.sub(lambda found: _bare(found[0]), text)


def masked(message: str) -> str:
    """Redact a message, and mask the passwords that it quotes apart from their URIs."""
    message = redacted(message)
    for word in sorted(_words, key=len, reverse=True):
        message = message.replace(word, "***")
    return message


def cleaned(tree: Any) -> Any:
    """Return a copy of a JSON value with each string redacted."""
    if isinstance(tree, Mapping):
        return {key: cleaned(each) for key, each in tree.items()}
    if isinstance(tree, list | tuple):
        return list(map(cleaned, tree))
    if not isinstance(tree, str):
        return tree
    scheme, _, rest = tree.partition("://")
    is_uri = rest and re.fullmatch(r"[\w+.-]+", scheme)
    return f"{scheme}://{_bare(rest)}" if is_uri else redacted(tree)


class MaskedStream:
    """Stands in for standard error, where libraries write their warnings and tracebacks too."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(masked(text) if isinstance(text, str) else text)
        except OSError:  # The reader has gone, which must not fail the job.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _bare(rest: str) -> str:
    login, options = _LOGIN.match(rest), _OPTIONS.search(rest)
    return rest[login.end() if login else 0 : options.start() if options else None]


def _add_words(secret: str) -> None:
    forms = secret, unquote(secret), quote(secret, safe=""), *re.split(r"[/?#@:\s]", secret)
    _words.update(each for each in forms if len(each) >= _SHORTEST_WORD)
