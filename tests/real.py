"""The real corpora and schemas, for tests that skip without them.

A corpus comes from the folder that RAYPAN_CORPORA names, or else is unpacked once from ../shared.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import pytest
from filelock import FileLock

_SHARED = Path(__file__).resolve().parents[2] / "shared"
_UNPACK = _SHARED / "tools" / "unpack-data"


def kuberay_schemas():
    """An archive of KubeRay's CRDs, which are in ray-operator/config/crd/bases of its source."""
    archive = Path(os.environ.get("KUBERAY_CRDS") or _SHARED / "data" / "kuberay-crds.tar.xz")
    if not archive.exists():
        pytest.skip("KubeRay's schemas are neither at KUBERAY_CRDS nor in ../shared")
    return archive


def corpus(where):
    """The path of a corpus or of a part of one, such as "pan23/easy/train"."""
    name = where.partition("/")[0]
    given = os.environ.get("RAYPAN_CORPORA")
    if given and (Path(given) / name).is_dir():
        return Path(given) / where
    if not _UNPACK.exists():
        pytest.skip(f"{name} is neither in RAYPAN_CORPORA nor in ../shared")
    cache = Path(gettempdir()) / f"raypan-corpora-{os.getuid()}"
    cache.mkdir(exist_ok=True)
    with FileLock(cache / f"{name}.lock"):
        if not (cache / name).exists():
            with TemporaryDirectory(dir=cache) as draft:
                subprocess.run([sys.executable, _UNPACK, draft, "--only", name], check=True)
                (Path(draft) / name).rename(cache / name)
    return cache / where
