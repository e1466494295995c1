"""`raypan prepare`: reads an input once, and stores it for later jobs."""

from contextlib import AbstractContextManager
from typing import Any

from raypan.core.task import Task
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.records import Source
from raypan.storage import owned_files, ownership
from raypan.storage.locations import persistent
from raypan.storage.uri import Uri
from raypan.utils.errors import NoLabels, UserError
from raypan.utils.pipeline import Mapper

_UNFINISHED = owned_files.PREPARING


def prepare(
    task: Task, source: Source, out: Uri, where: AbstractContextManager[Mapper]
) -> dict[str, Any]:
    """Stores the input, with any labels, and returns the manifest. A second call does nothing."""
    if prepared_folder.manifest_at(source.uri):
        raise UserError(f"{source.uri}: is a prepared corpus already")
    about = {"task": task.name, "input": str(source.uri), "stamp": source.stamp(labels=True)}
    if manifest := prepared_folder.manifest_at(persistent(out, "-o")):
        if manifest.get("stamp") == about["stamp"]:
            return manifest
        raise UserError(f"{out}: holds a corpus from other or changed input. Name a new folder")
    left = owned_files.unfinished_corpus(out)
    ownership.check_new_folder(out, "the prepared corpus", left)
    ownership.check(out, [_UNFINISHED], left)
    ownership.remove(out, left - {_UNFINISHED})
    (out / _UNFINISHED).write(b"")
    with where as mapper:
        try:
            prepared, labelled = task.prepare(source, CorpusBuilder(out, mapper), True), True
        except NoLabels:
            prepared, labelled = task.prepare(source, CorpusBuilder(out, mapper), False), False
    if not (prepared.parts or prepared.known):
        raise UserError(f"{source.uri}: holds no {task.unit}")
    manifest = prepared_folder.save(prepared, out, about | {"labelled": labelled})
    (out / _UNFINISHED).remove()
    return manifest
