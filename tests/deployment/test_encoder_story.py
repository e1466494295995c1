"""A Hub encoder is fine-tuned, compared with its parent, promoted, used for a night, and exported.

Each step is a submitted job. The screenshots of MLflow's pages stay in the test's folder.
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
import pyarrow.dataset
import pytest

import raypan
from raypan.cluster import local
from raypan.tracking.client import connect
from raypan.utils.environment import variables
from tests import corpora, programs
from tests.evaluation.test_pages import browser  # noqa: F401

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PARENT, CHILD, CHAMPION = "models:/style/1", "models:/style/2", "models:/style@champion"


@pytest.fixture
def store(tmp_path):
    """The MLflow store of every job. A job finds the encoder in this user's cache."""
    from huggingface_hub import constants, try_to_load_from_cache

    if not try_to_load_from_cache(ENCODER, "model.safetensors"):
        pytest.skip(f"these tests have no network, so first run `hf download {ENCODER}`")
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    hub = {"HF_HUB_CACHE": constants.HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    with variables(hub | {"MLFLOW_TRACKING_URI": uri}):
        yield uri


@pytest.fixture
def submit(store):
    """Runs a command through `ray job submit`, and returns the last JSON object in its log."""
    with local.local_cluster() as cluster:

        def run(*arguments):
            command = cluster.submit(
                programs.CHECKOUT, "python", "-m", "raypan", *map(str, arguments)
            )
            environment = os.environ | cluster.environment
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            printed = [line for line in done.stdout.splitlines() if line.startswith('{"')]
            return json.loads(printed[-1]) if printed else None

        yield run


@contextmanager
def pages(folder):
    """Yields the address of `raypan ui`."""
    (port,) = local.free_ports(1)
    address = f"http://127.0.0.1:{port}"

    def ready():
        with suppress(OSError), urlopen(f"{address}/health", timeout=5):
            return True

    command = sys.executable, "-m", "raypan", "ui", "--port", port
    with programs.running(command, folder / "ui.log", ready):
        yield address


def walk(submit, folder):
    """Returns what training wrote to metrics.json."""
    train = corpora.write_authored(folder / "train.jsonl", range(32), 2, 50)
    held, test = (
        corpora.write_pairs(folder / name, 100, range(first, first + 24), 2, 50)
        for name, first in [("validation", 100), ("test", 200)]
    )
    submit("calibrate", "-m", f"hf://{ENCODER}", "-i", held, "-o", folder / "parent", "--local")
    submit("register", "-m", folder / "parent", "--name", "style", "--alias", "champion")
    submit(
        *("train", "verification/siamese", f"train.init_from={CHAMPION}", "tracking.name=style"),
        *(f"data.train={train}", f"data.validation={held}", f"output={folder / 'run'}"),
        *("train.max_steps=8", "train.batch_size=8", "train.learning_rate=1e-4"),
        *("train.log_every=1", "tracking.run_name=March", "tracking.tags.team=forensics"),
    )
    for name, model in ("before", PARENT), ("after", CHILD):
        submit("score", "-m", model, "-i", test, "-o", folder / name, "--format=csv", "--local")
    answers = "-a", folder / "after", "--against", folder / "before"
    shown = "--false-alarms", 0.1, "--html", folder / "page.html", "--json"
    against = submit("evaluate", "-i", test, *answers, *shown)["against"]
    assert against["cllr"]["difference"] < 0 < against["auc"]["difference"]

    verdict = submit("promote", "-m", "models:/style@candidate", "-i", test, "--local", "--json")
    assert (verdict["decision"], verdict["candidate"]) == ("promoted", CHILD)
    assert verdict["measures"]["holder"]["cllr"] == pytest.approx(against["cllr"]["second"])

    rows = corpora.read_jsonl(test / "pairs.jsonl")[:8]
    inbox = corpora.write_jsonl(folder / "inbox/monday.jsonl", rows).parent
    submit("nightly", "-m", CHAMPION, "-i", inbox, "-o", folder / "nights", "--settle=0", "--local")
    night = pyarrow.dataset.dataset(folder / "nights", partitioning="hive").to_table().to_pydict()
    champion = raypan.load(CHAMPION)
    assert night["value"] == pytest.approx(champion.score([row["pair"] for row in rows]), abs=1e-4)

    from sentence_transformers import SentenceTransformer

    submit("export", "-m", CHAMPION, "-o", folder / "out", "--format", "sentence-transformers")
    exported, texts = SentenceTransformer(str(folder / "out"), device="cpu"), rows[0]["pair"]
    np.testing.assert_allclose(exported.encode(texts), champion.embed(texts), atol=1e-4)
    return json.loads((folder / "run/metrics.json").read_text())


def look(browser, store, run, folder):  # noqa: F811
    """Each page must show these words."""
    client = connect(store)
    runs = {each.data.tags["raypan.job"]: each.info.run_id for each in client.search_runs(["1"])}
    expected = {
        "runs": ("experiments/1/runs?workflowType=machine_learning", "March", "register style"),
        "training": (f"experiments/1/runs/{run}", "forensics", "raypan.parent.name", PARENT),
        "promotion": (f"experiments/1/runs/{runs['promote']}", "Promoted: ", "holder/cllr"),
        "night": (f"experiments/1/runs/{runs['nightly']}", CHILD),
        "comparison": (f"experiments/1/runs/{runs['evaluate']}", "difference/cllr"),
        "model": ("models/style", "champion", "Version 2"),
    }
    with (
        pages(folder) as address,
        browser.new_page(viewport={"width": 1400, "height": 1100}) as page,
    ):
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(120_000)
        for name, (place, *words) in expected.items():
            page.goto(f"{address}/#/{place}")
            for word in words:
                page.get_by_text(word).first.wait_for(state="attached")
            page.screenshot(path=folder / f"{name}.png")
        page.goto(f"{address}/#/experiments/1/runs/{run}")
        link = page.get_by_role("link", name=PARENT).get_attribute("href")
        page.goto(urljoin(page.url, link))
        page.get_by_text("register style").first.wait_for()
        page.screenshot(path=folder / "parent.png")


@pytest.mark.own_ray
def test_from_the_hub_to_an_export(store, submit, browser, tmp_path):  # noqa: F811
    metrics = walk(submit, tmp_path)
    assert metrics["parent"]["name"] == PARENT
    look(browser, store, metrics["run"], tmp_path)
