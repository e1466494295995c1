"""Models and stages that tell where they ran. Ray's workers import them from here."""

import logging
import os
import signal
import time

import numpy as np
import pyarrow as pa
import ray

from raypan.core import catalog
from raypan.core.model import Embedder, Model
from raypan.core.predictor import Predictor
from raypan.storage.uri import Uri
from raypan.utils.errors import UserError
from raypan.utils.pipeline import Block

ON_A_GPU, ON_A_CPU = 0.75, 0.25


def _refuse(*_):
    raise AssertionError("an actor has touched storage")


def _on_device():
    """The actor's process is its own, so it may be kept from storage for good."""
    Uri.open = Uri.stream = Uri.writing = _refuse
    return ON_A_GPU if ray.get_gpu_ids() else ON_A_CPU


class Device(Model):
    """Its answers say what it ran on."""

    wants_gpu = True

    def encode(self, records):
        """Neither Arrow nor plain pickle can hold it."""
        return lambda: sum(len(each.texts) - 1 for each in records)

    def predict(self, encoded):
        return np.full(encoded(), _on_device())


class DeviceEmbedder(Embedder):
    wants_gpu = True

    def embed(self, encoded):
        if ray.get_gpu_ids():
            logging.getLogger("raypan.probes").warning("embedding on a GPU")
        return np.full((len(encoded), 1), _on_device(), np.float32)

    def compare(self, vectors, pairs):
        return vectors[pairs].mean((1, 2)).astype(np.float64)


def install(site):
    """As a package that offers both, in a folder for `sys.path`."""
    (info := site / "probes-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: probes\nVersion: 1\n")
    entries = (
        f"verification/{each.__name__.lower()} = {__name__}:{each.__name__}\n"
        for each in (Device, DeviceEmbedder)
    )
    (info / "entry_points.txt").write_text("[raypan.models]\n" + "".join(entries))
    return site


def save(kind, folder):
    model = kind(kind.Settings(name=kind.__name__.lower()), {})
    Predictor(catalog.task("verification"), model).save(Uri.of(folder))
    return folder


def node(_):
    return ray.get_runtime_context().get_node_id()


def read_numbers(count):
    if count < 0:
        raise UserError(f"{count} is no count")
    return Block(pa.table({"number": np.arange(count)}), {"count": count})


def double(block):
    logging.getLogger("raypan.probes").warning("doubling is slow here")
    return Block(
        block.rows.append_column("twice", [block.rows["number"].to_numpy() * 2]), block.extra
    )


def add_up(block):
    return block.extra["count"], sum(block.rows["twice"].to_pylist())


def blas_threads(before):
    from threadpoolctl import threadpool_info

    own = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
    return [*before, max(own)]


def wait_for(file):
    """Return whether the file is there within a minute."""
    deadline = time.monotonic() + 60
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return file.exists()


def die_unless_it_exists(file):
    if not file.exists():
        file.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return file.name
