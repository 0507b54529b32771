"""What to show when a test fails."""

from collections.abc import Iterator

from e2e.harness.cluster import Cluster
from e2e.harness.release import operator_logs


def describe_namespace(cluster: Cluster, namespace: str) -> Iterator[tuple[str, str]]:
    """Titled sections. A query that fails gives its error, and the rest still run."""

    def ask(*arguments: str) -> str:
        # A frozen node never answers a request for logs.
        options = (f"--namespace={namespace}", "--request-timeout=5s")
        result = cluster.kubectl(*arguments, *options, check=False)
        return result.stdout + result.stderr

    yield "nodes", ask("get", "nodes")
    yield "pods", ask("get", "pods", "--output=wide")
    yield "TrainingJobs", ask("get", "trainingjobs", "--output=yaml")
    yield "events", ask("get", "events", "--sort-by=.metadata.creationTimestamp")
    for pod in ask("get", "pods", "--output=name").split():
        if pod.startswith("pod/"):
            options = ("--all-containers", "--prefix", "--ignore-errors", "--tail=60")
            yield f"logs of {pod}", ask("logs", pod, *options)
    yield "operator logs", operator_logs(cluster)
