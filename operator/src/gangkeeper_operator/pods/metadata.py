"""Labels and ownership of everything that a job makes."""

from gangkeeper_operator.api import names
from gangkeeper_operator.api.base import Json
from gangkeeper_operator.api.job import TrainingJob


def selector(job: TrainingJob) -> dict[str, str]:
    """The UID keeps out the dying pods of an earlier job with the same name."""
    uid = {names.JOB_UID_LABEL: job.metadata.uid} if job.metadata.uid else {}
    return {names.JOB_LABEL: job.metadata.name, **uid}


def owned_by(job: TrainingJob, name: str) -> Json:
    metadata: Json = {"name": name}
    if job.metadata.namespace:
        metadata["namespace"] = job.metadata.namespace
    metadata["labels"] = {"app.kubernetes.io/managed-by": "gangkeeper", **selector(job)}
    if job.metadata.uid:
        metadata["ownerReferences"] = [
            {
                "apiVersion": names.API_VERSION,
                "kind": names.KIND,
                "name": job.metadata.name,
                "uid": job.metadata.uid,
                "controller": True,
                "blockOwnerDeletion": True,
            }
        ]
    return metadata
