"""What Ray writes about a job: to its log files, and to the terminal of a user's own program."""

import os
import re
import subprocess
import sys

import pytest

from raypan.cluster import local
from tests import corpora, programs
from tests.deployment import TINY_TRAINING

pytestmark = [pytest.mark.own_ray, pytest.mark.deployment]

TRAINING = "train", *TINY_TRAINING, "train.workers=1", "train.max_steps=10"
OWN_RAY = """
import sys, ray
from raypan.cli import main
from raypan.cluster import isolation
from raypan.utils.environment import variables

with isolation.folders() as (home, folder):
    with variables({"HOME": str(home), "RAY_TMPDIR": str(folder)}):
        ray.init("local", include_dashboard=False)
    status = main(sys.argv[1:])
    ray.shutdown()
sys.exit(status)
"""


def run(command, environment=None, status=0):
    environment = os.environ | (environment or {})
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def lines_with(secret, folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return [
        f"{file.name}: {line}"
        for file in files
        for line in file.read_text(errors="replace").splitlines()
        if secret in line
    ]


def test_only_a_typed_command_line_holds_a_password(s3, s3_client, pairs, mlflow_store):
    secret, host = s3["AWS_SECRET_ACCESS_KEY"], s3["AWS_ENDPOINT_URL"].removeprefix("http://")
    for file in pairs.iterdir():
        s3_client.upload_file(file, "raypan", f"logged/data/{file.name}")

    def place(name, password=secret):
        options = f"scheme=http&endpoint_override={host}&region=us-east-1"
        return f"s3://{s3['AWS_ACCESS_KEY_ID']}:{password}@raypan/logged/{name}?{options}"

    raypan, store = (sys.executable, "-m", "raypan"), ("--tracking-uri", mlflow_store)
    train = *TRAINING, f"data.train={place('data')}", f"output={place('run')}"
    score = "score", "-m", place("run/model"), "-i", place("data"), *store
    with local.local_cluster() as cluster:
        shown = run([*raypan, *train, f"tracking.uri={mlflow_store}"], cluster.environment)
        shown += run([*raypan, *score, "-o", place("answers")], cluster.environment)
        s3_client.put_object(Bucket="raypan", Key="logged/data/pairs.jsonl", Body=b"{\n")
        shown += run([*raypan, *score, "-o", place("failed")], cluster.environment, status=1)
        assert lines_with("TrainController", cluster.logs)
        assert secret not in shown and not lines_with(secret, cluster.logs)

        typed = "python", "jobs/score.py", *score[1:], "-o", place("submitted")
        run(cluster.submit(programs.CHECKOUT, *typed), cluster.environment, status=1)
        holding = lines_with(secret, cluster.logs)
        assert not [line for line in holding if "python jobs/score.py -m" not in line]


def test_a_users_own_ray_without_a_dashboard_trains_quietly(mlflow_store, tmp_path):
    data = corpora.write_pairs(tmp_path / "pairs", 100)
    places = f"data.train={data}", f"output={tmp_path / 'out'}", f"tracking.uri={mlflow_store}"
    shown = run([sys.executable, "-c", OWN_RAY, *TRAINING, *places])
    assert "Step 10/10" in shown
    assert not re.search(r"Cleaner|\\x80|Deprecat", shown), shown
