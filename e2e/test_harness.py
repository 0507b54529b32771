"""The harness is what the other tests take it for."""

import os
import time
from pathlib import Path

import pytest

from e2e import harness
from e2e.harness import Cluster, LocalCluster, Object, Trainers

SERVE = ["python3", "-m", "http.server", "8000"]
FETCH = """
import sys, urllib.request
print(urllib.request.urlopen(sys.argv[1], timeout=2).read().decode(), end="")
"""
TICK = """
import time
with open("/shared/ticks", "ab", buffering=0) as ticks:
    while True:
        ticks.write(b".")
        time.sleep(0.01)
"""


def start_pod(trainers: Trainers, name: str, template: Object, **spec: object) -> None:
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {**template["spec"], "restartPolicy": "Never", **spec},
    }
    trainers.cluster.apply(pod, trainers.namespace)


def wait_for_phase(trainers: Trainers, name: str, *phases: str) -> Object:
    def reached() -> Object | None:
        pod = trainers.cluster.get("pod", name, trainers.namespace)
        return pod if pod["status"]["phase"] in phases else None

    return trainers.cluster.wait_for(reached, f"pod {name} to be {' or '.join(phases)}")


def output_of(trainers: Trainers, template: Object) -> str:
    start_pod(trainers, "once", template)
    wait_for_phase(trainers, "once", "Succeeded", "Failed")
    return trainers.cluster.kubectl("logs", "-n", trainers.namespace, "once").stdout.strip()


def start_server_and_client(trainers: Trainers, *, headless: bool) -> Object:
    """Start them on different nodes, and return the server's pod."""
    service = {"selector": {"app": "server"}, "ports": [{"port": 8000}]}
    trainers.cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "web"},
            "spec": {**service, "clusterIP": "None"} if headless else service,
        },
        trainers.namespace,
    )
    apart = {
        "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        "topologyKey": "kubernetes.io/hostname",
    }
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    for name in ("server", "client"):
        template = trainers.template(SERVE)
        start_pod(trainers, name, template, hostname=name, subdomain="web", affinity=affinity)
    server, client = (wait_for_phase(trainers, name, "Running") for name in ("server", "client"))
    assert server["spec"]["nodeName"] != client["spec"]["nodeName"]
    return server


def fetch_this_file(trainers: Trainers, host: str) -> str:
    command = ("python3", "-c", FETCH, f"http://{host}:8000/e2e/{Path(__file__).name}")
    in_client = ("exec", "-n", trainers.namespace, "client", "--")
    return trainers.cluster.kubectl(*in_client, *command, check=False).stdout


@pytest.mark.parametrize(("host", "headless"), [("server.web", True), ("web", False)])
def test_pods_on_different_nodes_talk_by_name(
    cluster: Cluster, trainers: Trainers, host: str, headless: bool
) -> None:
    start_server_and_client(trainers, headless=headless)

    fetched = cluster.wait_for(lambda: fetch_this_file(trainers, host), f"an answer from {host}")

    assert fetched == Path(__file__).read_text()


@pytest.mark.alone
@pytest.mark.extra
def test_an_unplugged_node_is_unreachable_until_plugged_in(
    local_cluster: LocalCluster, trainers: Trainers
) -> None:
    server = start_server_and_client(trainers, headless=True)
    node, address = server["spec"]["nodeName"], server["status"]["podIP"]
    local_cluster.wait_for(lambda: fetch_this_file(trainers, address), "a first answer")

    local_cluster.unplug(node)
    assert not fetch_this_file(trainers, address)

    local_cluster.plug(node)
    local_cluster.wait_for(lambda: fetch_this_file(trainers, address), "an answer again")


@pytest.mark.alone
@pytest.mark.extra
def test_a_frozen_node_stops_its_pods_and_its_kubelet(
    local_cluster: LocalCluster, trainers: Trainers, shared: Path
) -> None:
    ticks = shared / "ticks"
    start_pod(trainers, "ticker", trainers.template(["python3", "-c", TICK], shared=shared))
    node = wait_for_phase(trainers, "ticker", "Running")["spec"]["nodeName"]
    local_cluster.wait_for(ticks.exists, "the first tick")
    ask_kubelet = ("get", f"--raw=/api/v1/nodes/{node}/proxy/healthz", "--request-timeout=2s")

    local_cluster.freeze(node)
    ticks_when_frozen, started = ticks.stat().st_size, time.monotonic()
    assert local_cluster.kubectl(*ask_kubelet, check=False).returncode != 0
    assert time.monotonic() - started > 1
    assert ticks.stat().st_size == ticks_when_frozen

    local_cluster.thaw(node)
    local_cluster.wait_for(lambda: ticks.stat().st_size > ticks_when_frozen, "more ticks")
    assert local_cluster.kubectl(*ask_kubelet).stdout == "ok"


def test_the_cluster_has_no_route_out(local_cluster: LocalCluster) -> None:
    own_network = os.readlink("/proc/self/ns/net")
    assert local_cluster.run("readlink", "/proc/self/ns/net").stdout.strip() != own_network

    routes = local_cluster.run("ip", "route").stdout.splitlines()

    assert routes
    assert all(route.startswith("10.7") and "dev switch" in route for route in routes)


def test_trainers_can_import_torch(trainers: Trainers) -> None:
    program = "import torch; print(torch.ones(3).sum().item())"
    assert (
        output_of(trainers, trainers.template(["python3", "-W", "ignore", "-c", program])) == "3.0"
    )


def test_the_entrypoint_image_needs_only_args(
    local_cluster: LocalCluster, trainers: Trainers
) -> None:
    image = local_cluster.load(harness.entrypoint_image())
    assert output_of(trainers, trainers.template(args=["-c", "print(6 * 7)"], image=image)) == "42"


def test_the_image_without_python_has_a_shell(
    local_cluster: LocalCluster, trainers: Trainers
) -> None:
    image = local_cluster.load(harness.no_python_image())
    command = ["sh", "-c", "command -v python3 || command -v python || echo none"]
    assert output_of(trainers, trainers.template(command, image=image)) == "none"


def test_a_wait_that_times_out_shows_what_it_last_saw(cluster: Cluster, namespace: str) -> None:
    def is_terminating() -> bool:
        return cluster.get("namespace", namespace)["status"]["phase"] == "Terminating"

    with pytest.raises(harness.WaitTimeout, match=r"(?s)the impossible.*phase: Active"):
        cluster.wait_for(is_terminating, "the impossible", timeout=0.1)
