"""From the leader's death until a stall that began with it is acted on."""

import time

from bench import table
from e2e import harness, jobs
from e2e.counting import CountingJob

ROUNDS, TARGET_SECONDS = 3, 30


def measure(cluster, job, attempt):
    # Frozen, it can neither hand over its Lease nor close its connections.
    node, pid = jobs.signal_leader(cluster, "STOP")
    try:
        died_at = time.monotonic()
        job.hang()
        job.wait(lambda status: status["attempt"] == attempt, "the restart")
        seconds = time.monotonic() - died_at
    finally:
        cluster.run_on_node(node, "kill", "-CONT", pid)
    assert job.recovers(attempt) == ["Stalled"] * attempt
    return seconds


def run(options):
    if reason := harness.unsupported_reason():
        print(f"The failover benchmark is left out: {reason}.")
        return True
    with (
        harness.installed_cluster(reuse=options.reuse_cluster) as cluster,
        harness.temporary_namespace(cluster, "failover") as namespace,
    ):
        job = CountingJob(cluster, namespace).start()
        job.train_for(10)
        seconds = [measure(cluster, job, attempt) for attempt in range(1, ROUNDS + 1)]
    met = max(seconds) <= TARGET_SECONDS
    row = [table.spread(seconds), f"{TARGET_SECONDS} s: {table.verdict(met)}"]
    table.show("Failover", ["From the leader's death to the restart", "Target"], [row])
    return met
