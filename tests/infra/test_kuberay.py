"""The manifests, against KubeRay's schemas made strict, and the rules that those leave out."""

import re
import shlex
import tarfile
from importlib import metadata

import pytest
import yaml
from jsonschema import Draft7Validator, ValidationError

from tests import real
from tests.infra import commands
from tests.programs import CHECKOUT

FOLDER = CHECKOUT / "infra" / "kuberay"
LONGEST_NAME = {"RayCluster": 53, "RayJob": 47, "RayCronJob": 36}
MANIFESTS = sorted(
    {each.name for each in FOLDER.glob("*.yaml")} - {"account.yaml", "environment.yaml"}
)


def strict(schema):
    """Kubernetes drops an unknown key without a word."""
    for inner in schema.get("properties", {}).values():
        strict(inner)
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            strict(schema[key])
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


@pytest.fixture(scope="module")
def validate():
    validators = {}
    with tarfile.open(real.kuberay_schemas()) as archive:
        for member in archive:
            if re.search(r"ray(cluster|job|cronjob)s\.yaml$", member.name):
                crd = yaml.load(archive.extractfile(member), yaml.CSafeLoader)["spec"]
                (version,) = (each for each in crd["versions"] if each["name"] == "v1")
                schema, kind = version["schema"]["openAPIV3Schema"], crd["names"]["kind"]
                name = {"pattern": "^[a-z]([-a-z0-9]*[a-z0-9])?$", "maxLength": LONGEST_NAME[kind]}
                schema["properties"]["metadata"] = {"properties": {"name": name}}
                schema["properties"]["apiVersion"] = {"const": "ray.io/v1"}
                validators[kind] = Draft7Validator(strict(schema))
    return lambda manifest: validators[manifest["kind"]].validate(manifest)


def read(name):
    return yaml.safe_load((FOLDER / name).read_text())


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_its_schema(name, validate):
    validate(read(name))


@pytest.mark.parametrize("name", MANIFESTS)
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("authOptions", "authOption"),
        ("maxReplicas", "maxReplica"),
        ("runAsNonRoot", "runAsNonroot"),
        ("secretRef", "secretref"),
        ("mode: token", "mode: tokens"),
        ("\n  name: raypan", f"\n  name: {'a' * 48}raypan"),
    ],
)
def test_a_mistake_does_not(name, right, wrong, validate):
    with pytest.raises(ValidationError):
        validate(yaml.safe_load((FOLDER / name).read_text().replace(right, wrong)))


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_cluster_is_closed_and_quiet(name):
    job = read(name)["spec"]
    job = job.get("jobTemplate", job)
    cluster = job.get("rayClusterSpec", job)
    head = cluster["headGroupSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"] == metadata.version("ray")
    assert (head["serviceType"], head["enableIngress"]) == ("ClusterIP", False)
    assert read("environment.yaml")["data"]["RAY_USAGE_STATS_ENABLED"] == "0"
    for group in head, *cluster["workerGroupSpecs"]:
        pod = group["template"]["spec"]
        assert pod["securityContext"]["runAsNonRoot"] and "hostNetwork" not in pod
        assert {"configMapRef": {"name": "raypan"}} in pod["containers"][0]["envFrom"]


def test_the_jobs_commands_parse():
    commands.check(shlex.split(read("train.yaml")["spec"]["entrypoint"]))
    commands.check(shlex.split(read("nightly.yaml")["spec"]["jobTemplate"]["entrypoint"]))


def test_training_asks_for_the_gpus_that_it_has():
    job = read("train.yaml")["spec"]
    (group,) = job["rayClusterSpec"]["workerGroupSpecs"]
    each = group["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
    assert group["replicas"] > 1
    assert f"train.workers={group['replicas'] * int(each)}" in job["entrypoint"].split()


@pytest.mark.parametrize("name", ["cluster.yaml", "train.yaml"])
def test_workers_that_train_across_nodes_ask_for_an_rdma_device(name):
    job = read(name)["spec"]
    (group,) = job.get("rayClusterSpec", job)["workerGroupSpecs"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert [each for each in limits if each.startswith("rdma/")]


@pytest.mark.slow
def test_mlflow_started_as_the_manifest_says_accepts_its_host_name():
    from mlflow.server import security_utils as hosts

    host = read("environment.yaml")["data"]["MLFLOW_TRACKING_URI"].removeprefix("http://")
    allowed = re.search(r"--allowed-hosts=(\S+)", (FOLDER / "environment.yaml").read_text())[1]
    assert hosts.is_allowed_host_header(allowed.split(","), host)
    assert not hosts.is_allowed_host_header(hosts.get_default_allowed_hosts(), host)
