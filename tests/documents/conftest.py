import pytest

from raypan import documents
from raypan.storage.uri import Uri
from tests.trees import write


@pytest.fixture
def read(tmp_path):
    def read(ending, content, encoding="utf-8"):
        return documents.read(Uri.of(write(tmp_path / f"a.{ending}", content)), encoding)

    return read
