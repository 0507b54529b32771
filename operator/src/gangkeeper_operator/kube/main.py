"""`gangkeeper-operator`: the process in the chart's Deployment."""

import asyncio
import json
import logging
import os

from aiohttp import web
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config

from gangkeeper_operator.kube import watches
from gangkeeper_operator.kube.client import Client
from gangkeeper_operator.kube.operator import Operator
from gangkeeper_operator.pods import sidecar

_HEALTH_PORT = 9090


def main() -> None:
    level = os.environ.get("GANGKEEPER_LOG_LEVEL", "INFO")
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if level == "INFO":
        logging.getLogger("kopf").setLevel(logging.WARNING)  # It would log each watch event.
    settings = sidecar.Settings(
        image=os.environ["GANGKEEPER_SIDECAR_IMAGE"],
        pull_policy=os.environ["GANGKEEPER_SIDECAR_PULL_POLICY"],
        operator_url=os.environ["GANGKEEPER_OPERATOR_URL"],
        resources=json.loads(os.environ["GANGKEEPER_SIDECAR_RESOURCES"]),
    )
    asyncio.run(_run(settings))


async def _run(settings: sidecar.Settings) -> None:
    configuration = Configuration()
    load_incluster_config(configuration)
    async with ApiClient(configuration) as api:
        operator = Operator(Client(api), settings)
        health = await _serve_health(operator)
        driving = asyncio.create_task(operator.run())
        watching = asyncio.create_task(
            watches.run(operator.cache, configuration.host, on_stop=driving.cancel)
        )
        # Either one ending ends the process: an operator that is half alive would go unnoticed.
        await asyncio.wait([driving, watching], return_when=asyncio.FIRST_COMPLETED)
        if not driving.cancelled():
            driving.cancel()
            watching.cancel()
        await asyncio.wait([driving, watching])
        await health.cleanup()
        for task in (driving, watching):
            if not task.cancelled():
                task.result()


async def _serve_health(operator: Operator) -> web.AppRunner:
    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        # It stays ready through an API outage, so that sidecars can still reach it.
        return web.Response(text="ok") if operator.is_ready else web.Response(status=503)

    app = web.Application()
    app.add_routes([web.get("/healthz", live), web.get("/readyz", ready)])
    app.router.add_get("/metrics", operator.exporter.serve)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=_HEALTH_PORT).start()
    return runner
