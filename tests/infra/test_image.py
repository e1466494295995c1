"""What can be checked of the Dockerfile without building it."""

import json
import re

from raypan.utils import environment
from tests.infra import commands
from tests.programs import CHECKOUT

TEXT = (CHECKOUT / "infra" / "Dockerfile").read_text().replace("\\\n", " ")
STAGES = {
    name: (parent, body)
    for parent, name, body in re.findall(r"^FROM (\S+) AS (\S+)\n((?:(?!FROM ).*\n)*)", TEXT, re.M)
}


def instructions(target):
    parent, body = STAGES[target]
    return (instructions(parent) if parent in STAGES else "") + body


def test_every_image_is_locked_and_quiet_and_only_tiras_is_root():
    for target, user in {"cpu": "1000", "cuda": "1000", "tira": "0"}.items():
        text = instructions(target)
        assert re.findall(r"^USER (.*)", text, re.M)[-1] == user
        assert ("AWS_EC2_METADATA_DISABLED" in text) == (target == "tira")
        installs = re.findall(r"pip install.*", text)
        assert installs and all("--constraint requirements.lock" in each for each in installs)
        variables = dict(re.findall(r'(\w+)="?([^\s"]*)', text))
        assert environment._OFFLINE.items() <= variables.items()


def test_the_tira_command_parses():
    entry_point = json.loads(re.search(r"^ENTRYPOINT (.*)", instructions("tira"), re.M)[1])
    commands.check([*entry_point, "-i", "in", "-o", "out"])


def test_the_cuda_image_has_what_nccl_needs_for_rdma():
    packages = " ".join(re.findall(r"apt-get install[^&]*", instructions("cuda"))).split()
    assert {"libibverbs1", "ibverbs-providers"} <= set(packages)
