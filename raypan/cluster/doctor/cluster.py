"""The Ray cluster that the environment names."""

import os
from collections.abc import Mapping, Sequence

from raypan.cluster.doctor.finding import SECONDS_TO_ANSWER, Fault, reach
from raypan.utils.errors import first_line

_TOKEN = "set RAY_AUTH_TOKEN to what `ray get-auth-token` prints on the head node"


def check() -> str:
    address, jobs = os.environ.get("RAY_ADDRESS"), os.environ.get("RAY_API_SERVER_ADDRESS")
    if address and address.startswith(("http://", "https://")):
        address, jobs = None, jobs or address
    found = [ask(each) for ask, each in ((_head, address), (_job_server, jobs)) if each]
    return "; ".join(found) or "RAY_ADDRESS is not set: a command starts a Ray of its own"


def _head(address: str) -> str:
    import ray
    from ray._private.services import canonicalize_bootstrap_address

    fix = "set RAY_ADDRESS to the head's HOST:6379, or unset it to run on this machine"
    if "://" in address:
        raise Fault(f"RAY_ADDRESS={address}: raypan does not run through Ray Client", fix)
    if address == "local":
        return "RAY_ADDRESS=local: a command starts a Ray of its own"
    try:
        address = canonicalize_bootstrap_address(address) if address == "auto" else address
    except ConnectionError:
        raise Fault("RAY_ADDRESS=auto, but no Ray runs on this machine", fix) from None
    reach(f"tcp://{address}", fix)
    try:
        head = ray._raylet.GcsClient(address=address)
        nodes = head.get_all_node_info(timeout=SECONDS_TO_ANSWER).values()
    except ray.exceptions.AuthenticationError:
        raise Fault(f"Ray at {address} refuses this token, or the lack of one", _TOKEN) from None
    except ray.exceptions.RayError as error:
        raise Fault(f"{address} is no Ray head: {first_line(error)}", fix) from None
    alive = [node.resources_total for node in nodes if node.state == node.ALIVE]
    return f"Ray at {address} has {_size(alive)}"


def _size(nodes: Sequence[Mapping[str, float]]) -> str:
    cpus, gpus = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
    if not cpus:
        raise Fault("no node has a CPU to read the input on", "start a node with --num-cpus=1")
    return f"{len(nodes)} node(s), {cpus:g} CPUs and {gpus:g} GPUs"


def _job_server(address: str) -> str:
    import ray
    from ray.job_submission import JobSubmissionClient

    fix = "name the head's dashboard, http://HOST:8265. On Kubernetes, forward that port first"
    reach(address, fix)
    try:
        JobSubmissionClient(address)
    except ray.exceptions.AuthenticationError:
        raise Fault(f"Ray at {address} refuses this token, or the lack of one", _TOKEN) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise Fault(f"{address} takes no jobs: {first_line(error)}", fix) from None
    return f"Ray at {address} takes jobs"
