"""Asking an autoscaler for nodes, and how long to wait for them.

A request is a placement group: every autoscaler sees it, and it ends with the job that made it.
`request_resources` would outlive a killed job, and replace the requests of all other jobs.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from raypan.cluster import session

log = logging.getLogger(__name__)

SETTINGS = "--wait-seconds (in training, train.wait_seconds)"
USUAL_SECONDS = 600
_NODE_GROUP = "ray.io/node-group"

Bundles = Sequence[Mapping[str, float]]


def nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def is_likely() -> bool:
    """Return whether the cluster seems to have an autoscaler, which Ray does not say.

    KubeRay and `ray up` label each node with its group, and a cluster without a CPU expects more.
    """
    alive = nodes()
    has_groups = any(_NODE_GROUP in node["Labels"] for node in alive)
    return has_groups or not any(node["Resources"].get("CPU") for node in alive)


def patience(wait_seconds: float | None) -> float:
    """Return the seconds to wait for nodes: as the user says, or else for a likely autoscaler."""
    if session.is_private():
        return 0
    if wait_seconds is not None:
        return wait_seconds
    return USUAL_SECONDS if is_likely() else 0


def ask(bundles: Bundles, have_come: Callable[[], bool], seconds: float) -> None:
    """Request the bundles, and wait until they have come or the time is up."""
    if not seconds or have_come():
        return
    kind = "GPU" if "GPU" in bundles[0] else "CPU"
    count = sum(each[kind] for each in bundles)
    log.info(f"Asking the autoscaler for {count:g} {kind}(s). Waiting up to {seconds:g} seconds")
    deadline = time.monotonic() + seconds
    with requested(bundles):
        while not have_come() and time.monotonic() < deadline:
            time.sleep(0.25)


@contextmanager
def requested(bundles: Bundles, strategy: str = "PACK") -> Iterator[Any]:
    group = placement_group(list(map(dict, bundles)), strategy)
    try:
        yield group
    finally:
        remove_placement_group(group)
