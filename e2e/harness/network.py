"""The cluster's network: a switch on the control host, and a cable to each node.

No device reaches this machine's own network, so nothing in the cluster has a route out.
"""

from e2e.harness.host import Host
from e2e.harness.shell import run

CONTROL_HOST = "control"
NODES = ("node-1", "node-2", "node-3")

CONTROL_ADDRESS = "10.70.0.1"
POD_RANGE = "10.71.0.0/16"
SERVICE_RANGE = "10.72.0.0/16"
API_SERVICE_ADDRESS = "10.72.0.1"
SWITCH = "switch"


def node_address(node: str) -> str:
    return f"10.70.0.{11 + NODES.index(node)}"


def pod_range(node: str) -> str:
    return f"10.71.{1 + NODES.index(node)}.0/24"


def create_switch() -> None:
    _ip(
        CONTROL_HOST,
        # A bridge otherwise borrows a port's address, and changes it as ports are added.
        f"link add {SWITCH} address 02:00:00:00:00:01 type bridge",
        f"address add {CONTROL_ADDRESS}/24 dev {SWITCH}",
        f"link set {SWITCH} up",
        *_routes_to_pods(NODES),
    )


def connect(node: str) -> None:
    _ip(
        CONTROL_HOST,
        f"link add name {node} type veth peer name eth0 netns {Host(node).pid}",
        f"link set dev {node} master {SWITCH} up",
    )
    _ip(
        node,
        f"address add {node_address(node)}/24 dev eth0",
        "link set eth0 up",
        # Service addresses need some route before iptables can rewrite them.
        f"route add default via {CONTROL_ADDRESS}",
        *_routes_to_pods(tuple(other for other in NODES if other != node)),
    )
    Host(node).run("tee", "/proc/sys/net/ipv4/ip_forward", input="1")


def set_cable(node: str, *, plugged: bool) -> None:
    _ip(CONTROL_HOST, f"link set dev {node} {'up' if plugged else 'down'}")


def _routes_to_pods(nodes: tuple[str, ...]) -> list[str]:
    return [f"route add {pod_range(node)} via {node_address(node)}" for node in nodes]


def _ip(host: str, *commands: str) -> None:
    # Only the network namespace is entered, since `netns PID` needs this machine's pids.
    run(*entry_command(host), "ip", "-batch", "-", input="\n".join(commands) + "\n")


def entry_command(host: str = CONTROL_HOST) -> tuple[str, ...]:
    """The prefix that runs a command of this machine on a host's network."""
    return ("nsenter", f"--target={Host(host).pid}", "--net")
