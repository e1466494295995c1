"""Where a command's stages run. Choosing this process imports no Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from raypan.utils.pipeline import Mapper, map_locally


@contextmanager
def open_mapper(
    local: bool, actors: int | None = None, wait_seconds: float | None = None
) -> Iterator[Mapper]:
    """Yield a mapper that runs stages in this process, or on Ray."""
    if local:
        yield map_locally
        return
    from raypan.cluster import data, session

    with session.connected():
        yield data.RayMapper(actors, wait_seconds=wait_seconds)
