"""The headless Service that gives each host its DNS name."""

from gangkeeper_operator.api.base import Json
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.pods import metadata


def build(job: TrainingJob) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata.owned_by(job, job.metadata.name),
        "spec": {
            "clusterIP": "None",
            # Ranks must find each other before any of them can be ready.
            "publishNotReadyAddresses": True,
            "selector": metadata.selector(job),
        },
    }
