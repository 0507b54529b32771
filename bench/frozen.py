"""From a frozen node to the next step on the cluster, beside a plain Indexed Job."""

import time

from bench import table
from e2e import harness, jobs
from e2e.harness.waiting import wait_until

TARGET_SECONDS, PATIENCE_SECONDS = 30, 600
COMMAND = [*jobs.EXAMPLE, "--checkpoint-dir=/shared", "--checkpoint-every=1", "--steps=999999"]


def seconds_to_next_step(cluster, namespace, label):
    """None if there is no step within the patience."""
    shared = harness.shared_folder()
    command = [*COMMAND, "--read-seconds=0.2"]
    template = harness.Trainers(cluster, namespace).template(command, shared=shared)
    jobs.one_per_node(template, label=label)
    if label == "job-name":
        jobs.apply_indexed_job(cluster, namespace, "job", template, backoffLimit=99)
    else:
        jobs.Job(cluster, namespace).apply(template)
    checkpoint = shared / "checkpoint.pt"
    wait_until(checkpoint.exists, "a step", timeout=180)
    spared = jobs.leader_node(cluster)
    nodes = {pod["spec"]["nodeName"] for pod in cluster.list("pods", namespace)}

    frozen_at = time.time()
    cluster.freeze(min(nodes - {spared}))
    try:
        wait_until(
            lambda: checkpoint.stat().st_mtime > frozen_at + 3, "a step", timeout=PATIENCE_SECONDS
        )
        return checkpoint.stat().st_mtime - frozen_at
    except harness.WaitTimeout:
        return None
    finally:
        cluster.restore_nodes()


def run(options):
    if reason := harness.unsupported_reason():
        print(f"The frozen-node benchmark is left out: {reason}.")
        return True
    results = []
    with harness.installed_cluster(reuse=options.reuse_cluster) as cluster:
        for label in ("gangkeeper.dev/job", "job-name"):
            with harness.temporary_namespace(cluster, "bench") as namespace:
                results.append(seconds_to_next_step(cluster, namespace, label))
    met = results[0] is not None and results[0] <= TARGET_SECONDS
    cells = [f"none in {PATIENCE_SECONDS} s" if s is None else f"{s:.1f} s" for s in results]
    table.show(
        "From a frozen node to the next step",
        ["TrainingJob", "Indexed Job", "Target"],
        [[*cells, f"{TARGET_SECONDS} s: {table.verdict(met)}"]],
    )
    return met
