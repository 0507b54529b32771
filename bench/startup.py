"""From `kubectl apply` to the first step, beside a plain Indexed Job."""

import statistics
import time

from bench import table
from e2e import harness, jobs
from e2e.harness.waiting import wait_until

ROUNDS = 5
ALLOWED_EXTRA_SECONDS = 5


def seconds_to_first_step(cluster, apply):
    with harness.temporary_namespace(cluster, "bench") as namespace:
        shared = harness.shared_folder()
        command = [*jobs.EXAMPLE, "--steps=1", "--checkpoint-dir=/shared"]
        template = harness.Trainers(cluster, namespace).template(command, shared=shared)
        start = time.monotonic()
        apply(cluster, namespace, template)
        wait_until((shared / "checkpoint.pt").exists, "the first step", timeout=180, period=0.02)
        seconds = time.monotonic() - start
    cluster.kubectl("wait", "--for=delete", f"namespace/{namespace}", "--timeout=120s")
    return seconds


def apply_plain(cluster, namespace, template):
    jobs.apply_indexed_job(cluster, namespace, "job", template)


def apply_ours(cluster, namespace, template):
    jobs.Job(cluster, namespace).apply(template)


def run(options):
    if reason := harness.unsupported_reason():
        print(f"The start-up benchmark is left out: {reason}.")
        return True
    with harness.installed_cluster(reuse=options.reuse_cluster) as cluster:
        seconds_to_first_step(cluster, apply_ours)  # Warms the page cache for both.
        rounds = [
            [seconds_to_first_step(cluster, apply) for apply in (apply_plain, apply_ours)]
            for _ in range(ROUNDS)
        ]
    plain, ours = zip(*rounds, strict=True)
    extra = statistics.median(ours) - statistics.median(plain)
    ratio = statistics.median(ours) / statistics.median(plain)
    met = extra <= ALLOWED_EXTRA_SECONDS
    target = f"at most +{ALLOWED_EXTRA_SECONDS} s: {table.verdict(met)}"
    table.show(
        "From `kubectl apply` to the first step",
        ["Indexed Job", "TrainingJob", "Difference", "Target"],
        [[table.spread(plain), table.spread(ours), f"{extra:+.1f} s ({ratio:.2f}x)", target]],
    )
    return met
