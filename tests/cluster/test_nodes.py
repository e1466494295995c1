"""Two Ray nodes, in network namespaces that reach only each other."""

import json
import subprocess
import sys

import pytest

from tests import corpora, nodes


@pytest.fixture
def two_nodes(tmp_path_factory):
    """The head."""
    if not nodes.possible():
        pytest.skip("needs iproute2, util-linux and the right to make namespaces")
    with nodes.namespaces() as init:
        switch = "nsenter", f"--target={init.pid}", "--net"
        with nodes.Network(tmp_path_factory.mktemp("nodes"), switch) as network:
            head = network.ray_node("--head", "--port=6379", "--include-dashboard=false")
            network.ray_node(f"--address={head.address}:6379")
            head.environment["RAY_ADDRESS"] = f"{head.address}:6379"
            yield head


@pytest.mark.own_ray
@pytest.mark.deployment
def test_training_spreads_over_two_nodes(two_nodes, tiny_bert, tmp_path):
    data = corpora.write_documents(tmp_path / "data", 30)
    job = "train", "style-change/nli", f"model.backbone={tiny_bert}", f"data.train={data}"
    sharded = "train.workers=2", "train.zero_stage=3", "train.max_steps=4", "output=out"
    command = two_nodes.command(sys.executable, "-m", "raypan", *job, *sharded, cwd=tmp_path)
    subprocess.run(command, env=two_nodes.environment, check=True, timeout=600)
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["workers"], metrics["nodes"], metrics["steps"]) == (2, 2, 4)
    assert len(list(tmp_path.glob("out/checkpoints/*/moments-*.safetensors"))) == 2
