from collections.abc import Iterator
from importlib import import_module

from raypan.corpus.records import Source


def texts(source: Source) -> Iterator[str]:
    return (text for text, _ in import_module("raypan.corpus.texts").reference(source))
