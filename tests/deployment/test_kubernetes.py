"""The manifests on a real API server with KubeRay's CRDs. No operator or kubelet runs."""

import json
import secrets
import subprocess
import tarfile

import pytest
import yaml

from raypan.cluster import local
from tests import programs, real
from tests.deployment import KUBERNETES

FOLDER = programs.CHECKOUT / "infra" / "kuberay"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """Its namespace admits only the pods that meet the `restricted` security standard."""
    crds, folder = real.kuberay_schemas(), tmp_path_factory.mktemp("kubernetes")
    etcd, server, client = (programs.installed(each) / "bin" for each in KUBERNETES)
    (store, peer, port), token = local.free_ports(3), secrets.token_hex(16)
    (folder / "tokens").write_text(f"{token},tests,tests,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)

    def kubectl(*words, given=None, check=True):
        where = f"--server=https://127.0.0.1:{port}", "--insecure-skip-tls-verify"
        command = client / "kubectl", *where, f"--token={token}", *words
        options = {"input": given, "capture_output": True, "text": True}
        done = subprocess.run(command, env={"HOME": str(folder)}, **options)
        assert not (check and done.returncode), done.stderr
        return done

    def is_ready():
        return not kubectl("get", "namespace", "default", check=False).returncode

    url = f"http://127.0.0.1:{store}"
    etcd = [etcd / "etcd", f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    etcd += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    server = [
        *(server / "kube-apiserver", f"--etcd-servers={url}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=."),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.78.0.0/24"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
        *("--service-account-issuer=tests", "--token-auth-file=tokens"),
    ]
    with (
        programs.running(etcd, folder / "etcd.log", lambda: True, cwd=folder),
        programs.running(server, folder / "server.log", is_ready, cwd=folder),
        tarfile.open(crds) as archive,
    ):
        for member in (each for each in archive if each.name.endswith(".yaml")):
            kubectl("create", "--filename=-", given=archive.extractfile(member).read().decode())
        kubectl("wait", "--for=condition=established", "crd", "--all")
        kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        kubectl("apply", "--validate=strict", f"--filename={FOLDER}")
        yield kubectl


def pods(tree):
    """Every pod's spec in a manifest."""
    if isinstance(tree, dict) and "containers" in tree:
        yield tree
    elif isinstance(tree, dict | list):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from pods(each)


def admit(kubectl, spec, **options):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "ray-"}, "spec": spec}
    return kubectl("create", "--filename=-", given=json.dumps(pod), **options)


@pytest.mark.parametrize(("name", "count"), [("cluster", 2), ("train", 3), ("nightly", 3)])
def test_a_manifest_is_stored_whole_and_its_pods_are_admitted(kubectl, name, count):
    file = FOLDER / f"{name}.yaml"
    stored = list(pods(json.loads(kubectl("get", f"--filename={file}", "--output=json").stdout)))
    written = list(pods(yaml.safe_load(file.read_text())))
    assert len(stored) == count and all(each in stored for each in written)
    for spec in stored:
        assert spec["serviceAccountName"] == "raypan"
        admit(kubectl, spec)


def test_the_server_refuses_a_pod_without_the_security_context(kubectl):
    refused = admit(
        kubectl,
        {"serviceAccountName": "raypan", "containers": [{"name": "ray", "image": "raypan"}]},
        check=False,
    )
    assert "violates PodSecurity" in refused.stderr
