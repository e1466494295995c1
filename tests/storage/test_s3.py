"""What raypan assumes of an S3 server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from raypan.storage.uri import Uri

pytestmark = pytest.mark.slow


def test_a_plain_uri_reaches_the_server_that_the_environment_names(bucket):
    folder = Uri.of(f"{bucket}/a folder")
    (folder / "one.json").write_json([1])
    assert (folder.files(), (folder / "one.json").read_json()) == (["one.json"], [1])


def test_one_of_many_conditional_writers_wins(s3_client, bucket):
    claim = Uri.of(f"{bucket}/claim")
    name, _, key = claim.path.partition("/")

    def create(body):
        try:
            return s3_client.put_object(Bucket=name, Key=key, Body=body, IfNoneMatch="*") and body
        except ClientError as error:
            assert error.response["Error"]["Code"] == "PreconditionFailed"

    with ThreadPoolExecutor(3) as pool:
        won = list(filter(None, pool.map(create, [b"a", b"b", b"c"])))
    assert won == [claim.read()]
