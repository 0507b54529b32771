"""What the operator knows of the cluster."""

import dataclasses
import logging
from collections.abc import Callable
from typing import NamedTuple

import pydantic

from gangkeeper_operator.api import names
from gangkeeper_operator.api.base import Json
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.gang.observations import Pod
from gangkeeper_operator.kube import projection
from gangkeeper_operator.kube.client import Client, version_of
from gangkeeper_operator.kube.store import Store

JOBS_PATH = f"/apis/{names.API_VERSION}/{names.PLURAL}"

log = logging.getLogger(__name__)


class KnownPod(NamedTuple):
    created: str
    namespace: str
    job_uid: str
    pod: Pod


class Cache:
    def __init__(self, client: Client, on_change: Callable[[str], None]) -> None:
        self._client = client
        self.jobs: Store[TrainingJob | None] = Store(on_change)
        self.pods: Store[KnownPod] = Store(on_change)
        self.down_nodes: set[str] = set()

    def see_job(self, body: Json) -> None:
        metadata = body["metadata"]
        job = None
        try:
            if "deletionTimestamp" not in metadata:
                job = TrainingJob.from_stored(body)
        except pydantic.ValidationError as error:
            # Whatever is running is safest left as it is.
            title = f"{metadata['namespace']}/{metadata['name']}"
            log.error("%s can't be read, so it is left alone: %s", title, error)
        self.jobs.put(metadata["uid"], metadata["uid"], version_of(body), job)

    def see_pod(self, body: Json) -> None:
        metadata = body["metadata"]
        job_uid, pod = projection.owner_uid(body), projection.project(body)
        if job_uid and pod:
            known = KnownPod(metadata["creationTimestamp"], metadata["namespace"], job_uid, pod)
            self.pods.put(job_uid, pod.uid, version_of(body), known)

    def see_node(self, body: Json, *, deleted: bool) -> None:
        conditions = (body.get("status") or {}).get("conditions") or []
        if not deleted and any(c["type"] == "Ready" and c["status"] != "True" for c in conditions):
            self.down_nodes.add(body["metadata"]["name"])
        else:
            self.down_nodes.discard(body["metadata"]["name"])

    def pods_of(self, job: TrainingJob) -> list[Pod]:
        # Anybody can name any owner in a namespace of their own.
        known = self.pods.of_job(job.metadata.uid or "")
        known = [each for each in known if each.namespace == job.metadata.namespace]
        pods = (each.pod for each in sorted(known, key=lambda each: each.created))
        return [
            dataclasses.replace(pod, node_down=True) if pod.node in self.down_nodes else pod
            for pod in pods
        ]

    async def relist(self) -> None:
        """Jobs first: every pod that a listed status speaks of is then in the second list."""
        for store, path, selector, see in (
            (self.jobs, JOBS_PATH, "", self.see_job),
            (self.pods, "/api/v1/pods", names.JOB_LABEL, self.see_pod),
        ):
            listed: set[str] = set()
            version = await self._client.list_each(path, selector, _noting(listed, see))
            store.delete_unlisted(listed, version)


def _noting(uids: set[str], see: Callable[[Json], None]) -> Callable[[Json], None]:
    def take(body: Json) -> None:
        uids.add(body["metadata"]["uid"])
        see(body)

    return take
