"""What was left out of many documents, said once."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from raypan.corpus.records import Record
from raypan.documents.blocks import left_out_notice
from raypan.utils.notices import Notice, listed, said_once

log = logging.getLogger(__name__)

_MOST_NAMED = 5


@dataclass
class Summary:
    """Adds up what the readers of documents left out, and gathers their other notices."""

    left_out: Counter[str] = field(default_factory=Counter)
    kept: int = 0  # Characters.
    shortened: list[str] = field(default_factory=list)  # The files of which some was left out.
    caveats: list[Notice] = field(default_factory=list)

    def add(self, name: str, record: Record) -> None:
        """Count one document."""
        if record.left_out:
            self.update(Summary(Counter(record.left_out), sum(map(len, record.texts)), [name]))
        if record.caveat:
            self.caveats.append(record.caveat.about(name))

    def update(self, other: "Summary") -> None:
        """Count another summary's documents too."""
        self.left_out.update(other.left_out)
        self.kept += other.kept
        self.shortened += other.shortened
        self.caveats += other.caveats

    def warn(self) -> None:
        """Log one warning for all that was left out, and one for each other thing."""
        if notice := left_out_notice(self.left_out, self.kept, len(self.shortened)):
            log.warning(str(notice.about(first_few(self.shortened))))
        for message in said_once(self.caveats, "file"):
            log.warning(message)


def first_few(names: list[str]) -> str:
    """List the first of some files' names, and count the rest."""
    rest = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], f"{rest:,} more"] if rest > 0 else names)
