"""A cluster whose head offers no CPUs, and a thread that adds the nodes that jobs wait for."""

import threading
from contextlib import ExitStack, contextmanager

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.cluster_utils import Cluster

from raypan.cluster import isolation, session
from raypan.utils.environment import variables
from tests import programs


class Autoscaler:
    """It reads the demand where Ray's own does. Its GPUs are logical ones."""

    def __init__(self, cluster):
        self.head, self.gpus_on_offer = cluster.head_node.node_id, 2
        self._cluster, self._lock, self.stopped = cluster, threading.Lock(), threading.Event()

    def watch(self):
        while not self.stopped.wait(0.2):
            with self._lock:
                demand = get_cluster_status(self._cluster.address).resource_demands
                groups = demand.placement_group_demand
                wanted = {name for g in groups for b in g.bundles_by_count for name in b.bundle}
                if not (lacking := wanted - ray.cluster_resources().keys()):
                    continue
                if "GPU" not in lacking:
                    self._cluster.add_node(num_cpus=2)
                elif self.gpus_on_offer:
                    cards = ",".join(map(str, range(self.gpus_on_offer)))
                    with variables({"CUDA_VISIBLE_DEVICES": cards}):
                        self._cluster.add_node(num_cpus=2, num_gpus=self.gpus_on_offer)

    def scale_to_zero(self):
        with self._lock:
            for node in list(self._cluster.worker_nodes):
                self._cluster.remove_node(node)
            self._cluster.wait_for_nodes()
            self.gpus_on_offer = 2


@contextmanager
def autoscaling_cluster():
    """This process is connected to it. The head has its group's name, as under KubeRay."""
    with isolation.folders() as (home, folder), ExitStack() as stack:
        own = {"HOME": str(home), "RAY_TMPDIR": str(folder), "PYTHONPATH": str(programs.CHECKOUT)}
        stack.enter_context(variables(own))
        stack.callback((cluster := Cluster(shutdown_at_exit=False)).shutdown)
        with variables({"RAY_NODE_TYPE_NAME": "head"}):
            cluster.add_node(num_cpus=0, include_dashboard=False)
        stack.enter_context(variables({"RAY_ADDRESS": cluster.address}))
        stack.enter_context(session.connected())
        thread = threading.Thread(target=(autoscaler := Autoscaler(cluster)).watch)
        thread.start()
        stack.callback(thread.join)
        stack.callback(autoscaler.stopped.set)
        yield autoscaler
