"""Where a command's stages run. Choosing this process imports no Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from raypan.mapping import Mapper, map_here


@contextmanager
def chosen_mapper(local: bool, actors: int | None = None) -> Iterator[Mapper]:
    if local:
        yield map_here
        return
    from raypan.cluster import data, session

    with session.connected():
        yield data.RayMapper(actors)
