"""Nodes that are labelled as TPU hosts."""

from contextlib import contextmanager

POOL = "cloud.google.com/gke-nodepool"
SLICE = {"accelerator": "tpu-v5p-slice", "topology": "2x2x2"}


@contextmanager
def tpu_pools(cluster):
    """With only three nodes, each is a pool with room for the two hosts of a slice."""
    labels = {f"cloud.google.com/gke-tpu-{name}": value for name, value in SLICE.items()}
    try:
        for node in cluster.nodes:
            pairs = {**labels, POOL: f"pool-of-{node}"}
            cluster.kubectl("label", "node", node, *(f"{k}={v}" for k, v in pairs.items()))
        with cluster.advertising("google.com/tpu", dict.fromkeys(cluster.nodes, 16)):
            yield
    finally:
        cluster.kubectl("label", "nodes", "--all", *(f"{name}-" for name in (*labels, POOL)))
