"""`raypan prepare`: reads an input once, and stores it for later jobs."""

from contextlib import AbstractContextManager
from typing import Any

from raypan.core.task import Task
from raypan.corpus import prepared_folder
from raypan.corpus.builder import CorpusBuilder
from raypan.corpus.own_files import PREPARING
from raypan.corpus.records import Source
from raypan.storage.locations import persistent
from raypan.storage.lock import OWNER, locked
from raypan.storage.output_folder import OutputFolder
from raypan.storage.uri import Uri
from raypan.utils.errors import NoLabels, UserError
from raypan.utils.pipeline import Mapper


def prepare(
    task: Task, source: Source, out: Uri, where: AbstractContextManager[Mapper]
) -> dict[str, Any]:
    """Store the input, with any labels, and return the manifest. A second call does nothing."""
    if prepared_folder.manifest_at(source.uri):
        raise UserError(f"{source.uri}: is a prepared corpus already")
    origin = {"task": task.name, "input": str(source.uri), "stamp": source.stamp(labels=True)}
    output = OutputFolder(out, prepared_folder.LAYOUT)
    if manifest := prepared_folder.manifest_at(persistent(out, "-o")):
        if manifest.get("stamp") != origin["stamp"]:
            raise UserError(f"{out}: holds a corpus from other or changed input. Name a new folder")
        if OWNER in out.children():  # The job was killed at its very end.
            with locked(out):
                output.withdraw(output.owned().keys() & {PREPARING})
        return manifest
    output.check()
    with locked(out) as lock, where as mapper:
        output.withdraw(output.check().keys() - {PREPARING})
        (out / PREPARING).write(b"")
        try:
            prepared, labelled = task.prepare(source, CorpusBuilder(out, mapper), True), True
        except NoLabels:
            prepared, labelled = task.prepare(source, CorpusBuilder(out, mapper), False), False
        if not (len(prepared) or prepared.known):
            raise UserError(f"{source.uri}: holds no {task.unit}")
        lock.check()
        manifest = prepared_folder.save(prepared, out, origin | {"labelled": labelled})
        output.withdraw([PREPARING])
    return manifest
