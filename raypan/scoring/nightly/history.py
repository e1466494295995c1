"""What the ledger says of an inbox's files: which need no reading, and which are news."""

from functools import cache

from raypan.corpus.reading.inventory import NotRead
from raypan.corpus.records import Source
from raypan.scoring.nightly.ledger import Entry, Ledger
from raypan.utils.hashing import digest_of
from raypan.utils.storage.stamps import stamp
from raypan.utils.storage.uri import Uri


class History:
    def __init__(self, ledger: Ledger, inbox: Source) -> None:
        self.inputs = ledger.inputs()
        self.inbox = str(inbox.uri.real)
        self.texts = stamp(inbox.texts) if inbox.texts else None
        self.has_lists = not ledger.entries or "not_read" in ledger.entries[-1]
        self._reading = inbox.encoding, sorted(inbox.columns.items())
        self._exists = cache(lambda place: "://" in place or Uri.of(place).exists())
        self._read = {
            each["stamp"]: each for entry in ledger.entries for each in entry["inputs"].values()
        }
        left = [each for entry in ledger.entries for each in entry.get("not_read", ())]
        self._named = {each["file"] for each in left}
        self._left: dict[str, list[NotRead]] = {}
        for each in (each for each in left if "stamp" in each):
            own = self._left.setdefault(each["stamp"], [])
            own += {NotRead.from_json(each)} - set(own)

    def is_done(self, files: str) -> bool:
        """By the stamp of an input's files."""
        if files not in self._read:
            return self.stamp_of_reading(files) in self._left
        return not self.has_other_texts(files)

    def has_other_texts(self, files: str) -> bool:
        """An input was read as it is now, but with other `--texts`. An old entry does not say."""
        earlier = self._read.get(files)
        return bool(earlier and self.texts and earlier.get("texts", "") not in (None, self.texts))

    def left_of(self, files: str) -> list[NotRead]:
        """What an earlier night found in an input that it does not read."""
        return self._left.get(self.stamp_of_reading(files), [])

    def stamp_of_reading(self, files: str) -> str:
        """Under another `--column`, a table may hold pairs after all."""
        return digest_of(files, self._reading)

    def is_news(self, left: NotRead) -> bool:
        return left.file not in self._named

    def source_of(self, name: str) -> str:
        """An input's name in the data set. One that another inbox uses is given in full."""
        full, earlier = f"{self.inbox}/{name}", self.inputs.get(name)
        is_taken = earlier and not self._is_from_here(earlier)
        return full if is_taken or full in self.inputs else name

    def _is_from_here(self, earlier: Entry) -> bool:
        """An inbox that is gone has moved here."""
        inbox = earlier.get("inbox", self.inbox)
        return inbox == self.inbox or not self._exists(inbox)
