"""Writes `adapted.tar.xz`. Run it with commit a90a3a6 installed: never with later code.

The texts come from `tests.corpora`, which makes them up.
"""

import json
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import raypan
from tests import corpora

HERE = Path(__file__).parent
REFERENCE = [corpora.prose(writer, 0, 120) for writer in range(40)]
PAIRS = [[corpora.prose(60 + n, 0, 120), corpora.prose(60 + n + n % 2, 1, 120)] for n in range(12)]
BASES = {"default": None, "with-member": HERE / "format-1/models/stylometric"}
_SHARE = "raypan.tasks.verification.models.adapted._share_of"

if __name__ == "__main__":
    with TemporaryDirectory() as scratch, tarfile.open(HERE / "adapted.tar.xz", "w:xz") as archive:
        for name, base in BASES.items():
            # So few texts would not earn the member its share.
            with patch(_SHARE, return_value=0.5 if base else 0.0):
                folder = Path(raypan.adapt(base, REFERENCE, Path(scratch, name))["model"])
            (folder / "scores.json").write_text(json.dumps(raypan.load(folder).score(PAIRS)))
            archive.add(folder, name)
