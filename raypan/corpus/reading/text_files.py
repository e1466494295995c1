"""Reads the text files of a folder in this process."""

import logging
from collections.abc import Iterable, Iterator

from raypan import documents
from raypan.corpus.reading.inventory import Inventory
from raypan.documents.summary import Summary, listed
from raypan.storage.listing import printable
from raypan.utils.errors import BadRecord, UserError

log = logging.getLogger(__name__)


def read(inventory: Inventory, names: Iterable[str], encoding: str) -> Iterator[tuple[str, str]]:
    """Each name with its text. A document that cannot be read may be a stray, so it is skipped."""
    summary, found = Summary(), []
    for name in names:
        file = inventory.files[name]
        try:
            document = documents.read(file, encoding)
        except BadRecord as error:
            if inventory.is_one_file or not documents.is_document(name):
                raise UserError(f"{file}: {error}") from None
            inventory.skip([name], str(error))
            continue
        summary.add(str(file), len(document.text), document.left_out, document.caveat)
        found.append(name)
        yield name, document.text
    say_which_are_documents(inventory.place, found)
    summary.warn()


def say_which_are_documents(place: object, names: list[str]) -> None:
    """Documents that lie among plain files may be there by chance."""
    found = [printable(name) for name in names if documents.is_document(name)]
    if 0 < len(found) < len(names):
        log.info(f"{place}: read as texts too, beside the plain files: {listed(found)}")
