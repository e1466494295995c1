"""What was read and left out of many files, said once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from raypan.documents.blocks import left_out_notice
from raypan.utils.notices import Notice

log = logging.getLogger(__name__)

_MOST_NAMED = 5


@dataclass
class Summary:
    left_out: Counter[str] = field(default_factory=Counter)
    kept: int = 0  # Characters.
    shortened: list[str] = field(default_factory=list)  # The files of which some was left out.
    caveats: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str, kept: int, left_out: Mapping[str, int], caveat: str | None) -> None:
        if left_out:
            self.left_out.update(left_out)
            self.kept += kept
            self.shortened.append(name)
        if caveat:
            self.caveats[caveat].append(name)

    def update(self, other: "Summary") -> None:
        self.left_out += other.left_out
        self.kept += other.kept
        self.shortened += other.shortened
        for caveat, names in other.caveats.items():
            self.caveats[caveat] += names

    def warn(self) -> None:
        if names := self.shortened:
            verb = "have" if names[1:] else "has"
            log.warning(f"{listed(names)} {verb} {described(self.left_out, self.kept)}")
        for caveat, names in self.caveats.items():
            log.warning(f"{listed(names)}{': each' if names[1:] else ''} {caveat}")


def listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
