"""Posts Events in the background. One that is lost never holds up a job."""

import asyncio
import logging

from gangkeeper_operator.api import names
from gangkeeper_operator.api.base import Json, timestamp
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.driver import clock
from gangkeeper_operator.gang.actions import Announce
from gangkeeper_operator.kube.client import ApiError, Client

log = logging.getLogger(__name__)


class Events:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queue: asyncio.Queue[Json] = asyncio.Queue(maxsize=10_000)

    def post(self, job: TrainingJob, event: Announce) -> None:
        metadata, time = job.metadata, timestamp(clock.now())
        body = {
            "metadata": {"generateName": f"{metadata.name}-", "namespace": metadata.namespace},
            "involvedObject": {
                "apiVersion": names.API_VERSION,
                "kind": names.KIND,
                "namespace": metadata.namespace,
                "name": metadata.name,
                "uid": metadata.uid,
            },
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "gangkeeper"},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        }
        if not self._queue.full():
            self._queue.put_nowait(body)

    async def run(self) -> None:
        while True:
            body = await self._queue.get()
            path = f"/api/v1/namespaces/{body['metadata']['namespace']}/events"
            try:
                await self._client.call("POST", path, body)
            except ApiError as error:
                log.warning("could not post the Event %s: %s", body["reason"], error)
