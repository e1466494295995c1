"""Training is killed and resumed on every store. tests/utils/test_stores.py has the other jobs."""

import json
import os
import signal
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest

from raypan.cluster import local
from raypan.storage.uri import Uri
from raypan.utils.environment import variables
from tests import corpora, programs, stores
from tests.deployment import TINY_TRAINING
from tests.deployment.conftest import Job
from tests.stores import ODD

RAYPAN = sys.executable, "-m", "raypan"


@pytest.mark.parametrize("kind", ["disk", "minio", "seaweedfs", "gcs"])
def test_a_killed_run_goes_on_from_its_checkpoint(kind, tmp_path, mlflow_store):
    (tmp_path / "server").mkdir()
    with (
        getattr(stores, kind)(tmp_path / "server") as store,
        variables(store.environment),
        local.local_cluster() as cluster,
        variables(cluster.environment),
    ):
        data = store.upload(corpora.write_pairs(tmp_path / "pairs", 100), f"{ODD}/data")
        places = f"data.train={data}", f"data.validation={data}", f"output={store / ODD}"
        train = (
            *RAYPAN,
            "train",
            *TINY_TRAINING,
            "train.max_steps=100",
            *places,
            f"tracking.uri={mlflow_store}",
        )
        job = Job.start([*train, "train.checkpoint_every=20"], tmp_path / "first.log")
        job.until(lambda: "checkpoint of step 40" in job.log)
        job.process.send_signal(signal.SIGKILL)
        job.status()
        Job.start([*train, "train.checkpoint_every=20"], tmp_path / "second.log").finish()
        assert Uri.of(store / f"{ODD}/metrics.json").read_json()["resumed_from"] >= 40
        places = "-m", store / f"{ODD}/model", "-i", data, "-o", store / f"{ODD}/answers"
        score = *RAYPAN, "score", *places, "--tracking-uri", mlflow_store
        Job.start(score, tmp_path / "score.log").finish()
        assert Uri.of(store / f"{ODD}/answers/_manifest.json").read_json()["records"] == 100


def instance_metadata(keys, asked):
    role = {
        "Code": "Success",
        "AccessKeyId": keys["AWS_ACCESS_KEY_ID"],
        "SecretAccessKey": keys["AWS_SECRET_ACCESS_KEY"],
        "Token": keys["AWS_SESSION_TOKEN"],
        "Expiration": "2099-01-01T00:00:00Z",
    }

    class Metadata(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            content = (json.dumps(role) if self.path.endswith("/team") else "team").encode()
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

        do_PUT = do_GET

    return Metadata


def test_only_naming_s3_asks_for_the_machines_role(tmp_path, tetragram, pairs):
    """The stand-in is on loopback, and these tests have no route to the real address."""
    asked = []
    with (
        stores.minio(tmp_path) as store,
        programs.serving(instance_metadata(store.environment, asked)) as address,
    ):
        environment = {name: value for name, value in os.environ.items() if "AWS_" not in name}
        environment |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{address}"}
        environment |= {"AWS_DEFAULT_REGION": "us-east-1", "HOME": str(tmp_path)}
        score = *RAYPAN, "score", "-m", tetragram, "-i", pairs, "--local", "-o"
        subprocess.run([*score, tmp_path / "answers"], env=environment, check=True)
        assert not asked
        subprocess.run([*score, store / "answers"], env=environment, check=True)
        assert any(path.endswith("/team") for path in asked)
