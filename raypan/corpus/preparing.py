"""Reading an input once, for every later job."""

from contextlib import AbstractContextManager
from typing import Any

from raypan import ownership
from raypan.corpus import stored
from raypan.corpus.records import Source
from raypan.corpus.staging import Stager
from raypan.errors import NoLabels, UserError
from raypan.mapping import Mapper
from raypan.ownership import evidence
from raypan.places import lasting
from raypan.storage import Uri
from raypan.task import Task

_UNFINISHED = evidence.PREPARING


def prepare(
    task: Task, source: Source, out: Uri, where: AbstractContextManager[Mapper]
) -> dict[str, Any]:
    """With its labels, if it has any. Returns the manifest. A second call does nothing."""
    if stored.manifest_at(source.uri):
        raise UserError(f"{source.uri}: is a prepared corpus already")
    about = {"task": task.name, "input": str(source.uri), "stamp": source.stamp(labels=True)}
    if manifest := stored.manifest_at(lasting(out, "-o")):
        if manifest.get("stamp") == about["stamp"]:
            return manifest
        raise UserError(f"{out}: holds a corpus from other or changed input. Name a new folder")
    left = evidence.unfinished_corpus(out)
    ownership.check_new_folder(out, "the prepared corpus", left)
    ownership.check(out, [_UNFINISHED], left)
    ownership.remove(out, left - {_UNFINISHED})
    (out / _UNFINISHED).write(b"")
    with where as mapper:
        try:
            prepared, labelled = task.prepare(source, Stager(out, mapper), True), True
        except NoLabels:
            prepared, labelled = task.prepare(source, Stager(out, mapper), False), False
    if not (prepared.parts or prepared.known):
        raise UserError(f"{source.uri}: holds no {task.unit}")
    manifest = stored.save(prepared, out, about | {"labelled": labelled})
    (out / _UNFINISHED).remove()
    return manifest
