"""Puts the operator together: a cache, a hub, and a driver for each job that needs one."""

import asyncio
import logging

from gangkeeper_operator.driver import clock
from gangkeeper_operator.driver.loop import Driver
from gangkeeper_operator.hub.server import Hub
from gangkeeper_operator.kube import kueue
from gangkeeper_operator.kube.backend import KubeBackend
from gangkeeper_operator.kube.cache import Cache
from gangkeeper_operator.kube.client import ApiError, Client
from gangkeeper_operator.kube.events import Events
from gangkeeper_operator.kube.tokens import Tokens
from gangkeeper_operator.metrics import health
from gangkeeper_operator.metrics.exporter import Exporter
from gangkeeper_operator.pods import sidecar

_AGENT_PORT = 8080
_RELIST_SECONDS = 300

log = logging.getLogger(__name__)


class Operator:
    def __init__(self, client: Client, settings: sidecar.Settings) -> None:
        self.is_ready = False
        self.cache = Cache(client, self._attend_to)
        self.exporter = Exporter(lambda: filter(None, self.cache.jobs.values()))
        self._client = client
        self._settings = settings
        self._events = Events(client)
        self._tokens = Tokens(client, self.cache)
        self._hub = Hub(self._tokens.authenticate, clock.now)
        self._drivers: dict[str, Driver] = {}
        self._unattended: set[str] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        try:
            async with self._tasks:
                self._tasks.create_task(self._events.run())
                self._tasks.create_task(health.measure_lag())
                # No driver runs before the first full list, or it would take its pods for lost.
                await self._refresh()
                self.is_ready = True
                health.leader.set(1)
                self._tasks.create_task(kueue.run(self._client, self.cache))
                for job_uid in self._unattended:
                    self._attend_to(job_uid)
                await self._hub.start(None, _AGENT_PORT)
                log.info("ready, with %d jobs to look at", len(self._drivers))
                try:
                    while True:
                        await asyncio.sleep(_RELIST_SECONDS)
                        await self._refresh()
                finally:
                    self.is_ready = False
        finally:
            await self._hub.stop()

    async def _refresh(self) -> None:
        while True:
            try:
                await self._tokens.fetch_keys()
                await self.cache.relist()
            except ApiError as error:
                log.warning("could not read the cluster's state: %s", error)
                await asyncio.sleep(3)
            else:
                return

    def _attend_to(self, job_uid: str) -> None:
        if not self.is_ready:
            self._unattended.add(job_uid)
        elif job_uid in self._drivers:
            self._drivers[job_uid].wake()
        elif (job := self.cache.jobs.get(job_uid)) is not None:
            backend = KubeBackend(job, self._client, self.cache, self._events, self._settings)
            self._drivers[job_uid] = Driver(job_uid, backend, self._hub, self.exporter.observe)
            self._tasks.create_task(self._drive(job_uid))

    async def _drive(self, job_uid: str) -> None:
        try:
            await self._drivers[job_uid].run()
        finally:
            del self._drivers[job_uid]
            self.exporter.forget(job_uid)
