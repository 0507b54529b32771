"""The real operator and API server, with ten thousand simulated hosts and no kubelet."""

import json
import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import jwt
from cryptography.hazmat.primitives import serialization

from bench import table
from e2e import harness, jobs, prometheus
from e2e.harness import network, paths
from e2e.harness.waiting import wait_until
from tests.support.manifests import manifest, with_pod

SHAPES = {
    "1,000 hosts in 3 gangs": [410, 410, 180],
    "10,000 hosts in 3 gangs": [4096, 4096, 1808],
    "10,000 hosts in 1,000 gangs": [10] * 1000,
}
SECONDS, RESTARTS = 300, 3
CORES, MIB, RESTART_SECONDS, RESTART_WRITES, FAILOVER_SECONDS = 1, 700, 3, 5, 30
NAMESPACE = "default"


def create(cluster, sizes):
    gangs = [
        with_pod(manifest(f"job-{i}", hosts=n), schedulerName="none") for i, n in enumerate(sizes)
    ]
    cluster.kubectl(
        "create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": gangs})
    )
    wait_until(
        lambda: stored(cluster, "pods") >= sum(sizes) + 2, "the pods", timeout=1200, period=5
    )


def sign_tokens(cluster):
    """For each pod, its job and a token signed with the cluster's key."""
    columns = "--output=custom-columns=NAME:.metadata.name,UID:.metadata.uid"
    pods = [
        line.split()
        for line in cluster.kubectl("get", "pods", columns, "--no-headers").stdout.splitlines()
    ]

    key_file = paths.HOSTS / network.CONTROL_HOST / "api.key"
    key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    key_id = json.loads(cluster.kubectl("get", "--raw=/openid/v1/jwks").stdout)["keys"][0]["kid"]

    def token(name, uid):
        pod = {"namespace": NAMESPACE, "pod": {"name": name, "uid": uid}}
        claims = {"aud": "gangkeeper.dev", "exp": time.time() + 86400, "kubernetes.io": pod}
        return jwt.encode(claims, key, "RS256", {"kid": key_id})

    return [(name.rsplit("-", 2)[0], token(name, uid)) for name, uid in pods]


def stored(cluster, resource):
    return requests(cluster, f'code="201".*resource="{resource}"')


def requests(cluster, pattern):
    text = cluster.kubectl("get", "--raw=/metrics").stdout
    return sum(map(int, re.findall(rf"(?m)^apiserver_request_total{{{pattern}.* (\d+)$", text)))


def writes(cluster, resources):
    return requests(cluster, f'.*resource="(?:{resources})".*verb="(?:POST|PUT|PATCH|DELETE)"')


@contextmanager
def swarm_on(cluster):
    cluster.run("ip", "route", "replace", "local", "10.73.0.0/24", "dev", "lo")
    command = cluster.command(sys.executable, Path(__file__).parent / "programs" / "swarm.py")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def tell(*words):
            print(json.dumps(words), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield tell
        finally:
            process.kill()


def use(cluster, address):
    text = prometheus.fetch(cluster, f"http://{address}:9090/metrics")
    names = ("process_cpu_seconds_total", "process_resident_memory_bytes")
    return time.monotonic(), *(float(re.search(rf"(?m)^{name} (.*)", text)[1]) for name in names)


def measure(cluster, sizes):
    create(cluster, sizes)
    tokens, found = sign_tokens(cluster), {}
    assert len(tokens) == sum(sizes)
    with swarm_on(cluster) as tell:

        def follow(leader):
            tell("follow", leader["status"]["podIP"])

        def wait_until_all_run():
            wait_until(lambda: tell("count") == len(tokens), "every host", timeout=600, period=2)

        follow(leader := jobs.leader(cluster))
        tell("start", tokens)
        wait_until_all_run()
        time.sleep(SECONDS / 5)  # A new job's status is written more often.
        written, before = writes(cluster, "trainingjobs"), use(cluster, leader["status"]["podIP"])
        time.sleep(SECONDS)
        after = use(cluster, leader["status"]["podIP"])
        found["cores"], found["mib"] = (
            (after[1] - before[1]) / (after[0] - before[0]),
            after[2] / 2**20,
        )
        found["writes"] = (writes(cluster, "trainingjobs") - written) / len(sizes) / (SECONDS / 60)

        everything = "trainingjobs|events|configmaps|pods"
        restarts = []
        for _ in range(RESTARTS):
            written = writes(cluster, everything)
            restarts.append((tell("crash", "job-0"), writes(cluster, everything) - written))
            time.sleep(SECONDS / 30)
        print(restarts, file=sys.stderr)
        found["restart"] = statistics.median(seconds for seconds, _ in restarts)
        found["restart writes"] = max(count for _, count in restarts)

        # Its container must not come back and take its own Lease again.
        jobs.signal_leader(cluster, "KILL")
        died_at = time.monotonic()
        tell("follow", None)
        cluster.kubectl(
            "delete",
            "pod",
            leader["metadata"]["name"],
            "-n",
            harness.OPERATOR_NAMESPACE,
            "--wait=false",
        )
        follow(jobs.leader(cluster))
        wait_until_all_run()
        first, last = tell("arrivals")
        found["reconnect"], found["failover"] = last - first, last - died_at
        time.sleep(SECONDS / 10)
        counts = cluster.kubectl(
            "get", "tj", "-o", "jsonpath={.items[*].status.incidentCount}"
        ).stdout
        found["false restarts"] = sum(map(int, counts.split())) - RESTARTS
    print(found, file=sys.stderr)
    return found


def run(options):
    if reason := harness.unsupported_reason():
        print(f"The scale benchmark is left out: {reason}.")
        return True
    results = {}
    for name, sizes in SHAPES.items():
        with harness.installed_cluster() as cluster:  # Quicker than deleting the pods.
            results[name] = measure(cluster, sizes)
    rows, all_met = [], True
    for key, what, most in (
        ("cores", "Cores", CORES),
        ("mib", "Resident MiB", MIB),
        ("writes", "Status writes a minute for each job", 1),
        ("restart", "Seconds to restart the first gang", RESTART_SECONDS),
        ("restart writes", "API writes meanwhile", RESTART_WRITES),
        ("reconnect", "Seconds from a new leader's first host to its last", FAILOVER_SECONDS),
        ("failover", "Seconds from the leader's death until all are back", FAILOVER_SECONDS),
        ("false restarts", "False restarts", 0),
    ):
        values = [each[key] for each in results.values()]
        # With many gangs, the writes meanwhile are mostly the others'.
        judged = values[:2] if key == "restart writes" else values
        all_met &= (met := max(judged) <= most)
        rows.append([what, *(f"{round(v, 2):g}" for v in values), f"{most}: {table.verdict(met)}"])
    table.show("Scale", ["What", *results, "Target"], rows)
    return all_met
