"""The WebSocket endpoint that sidecars connect to."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

import pydantic
from aiohttp import WSCloseCode, WSMsgType, web

from gangkeeper_operator.api import protocol
from gangkeeper_operator.hub import identity
from gangkeeper_operator.hub.channel import Channel

PATH = "/agent"
# A sidecar pings every few seconds. Only dead connections reach this.
_IDLE_SECONDS = 300

log = logging.getLogger(__name__)


class _Envelope(protocol.Message):
    type: str


class Hub:
    def __init__(self, authenticate: identity.Authenticate, clock: Callable[[], float]) -> None:
        self._authenticate = authenticate
        self._clock = clock
        self._channels: dict[str, Channel] = {}
        app = web.Application()
        app.router.add_get(PATH, self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def start(self, host: str | None, port: int) -> int:
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port, backlog=4096).start()
        return int(self._runner.addresses[0][1])

    async def stop(self) -> None:
        await self._runner.cleanup()

    def open_channel(self, job_uid: str, wake: Callable[[], None]) -> Channel:
        channel = self._channels[job_uid] = Channel(wake)
        return channel

    def close_channel(self, job_uid: str) -> None:
        self._channels.pop(job_uid).close()

    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        who = await self._identify(request)
        channel = self._channels.get(who.job_uid) if who else None
        if who and not channel:
            raise web.HTTPServiceUnavailable(text="this pod's job is not being driven")
        socket = web.WebSocketResponse(
            max_msg_size=protocol.MAX_MESSAGE_BYTES,
            compress=False,
            receive_timeout=_IDLE_SECONDS,
            timeout=1,
        )
        await socket.prepare(request)
        if who is None or channel is None:
            await socket.send_str(protocol.DISMISSAL.model_dump_json())
            await socket.close()
            return socket
        # A task of its own, so that a frozen host holds up nobody else.
        sender = asyncio.create_task(_keep_informed(socket, channel, who.pod_uid))
        try:
            with contextlib.suppress(TimeoutError):
                await self._listen(socket, channel, who)
        finally:
            sender.cancel()
        return socket

    async def _identify(self, request: web.Request) -> identity.Identity | None:
        """None for a pod that no longer exists."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        try:
            if scheme != "Bearer" or not token:
                raise identity.NotAuthenticatedError("a bearer token is needed")
            return await self._authenticate(token)
        except identity.PodGoneError:
            return None
        except identity.NotAuthenticatedError as error:
            raise web.HTTPUnauthorized(text=str(error)) from None
        except identity.NotAHostError as error:
            raise web.HTTPForbidden(text=str(error)) from None
        except identity.TryLaterError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    async def _listen(
        self, socket: web.WebSocketResponse, channel: Channel, who: identity.Identity
    ) -> None:
        async for message in socket:
            if message.type != WSMsgType.TEXT:
                continue
            try:
                report = _parse(message.data)
            except pydantic.ValidationError as error:
                problem = error.errors(include_input=False, include_url=False)[0]
                log.warning("pod %s sent a malformed message: %r", who.pod_uid, problem)
                await socket.close(code=WSCloseCode.UNSUPPORTED_DATA)
                return
            if report is not None:
                channel.hear(who.pod_uid, report, self._clock())


def _parse(text: str) -> protocol.Report | None:
    try:
        return protocol.Report.model_validate_json(text)
    except pydantic.ValidationError:
        if _Envelope.model_validate_json(text).type == "report":
            raise
        return None  # From a newer sidecar.


async def _keep_informed(socket: web.WebSocketResponse, channel: Channel, pod_uid: str) -> None:
    sent = None
    with contextlib.suppress(ConnectionError):
        while not channel.is_closed:
            change = channel.next_change()
            message = channel.message_for(pod_uid)
            if message is not None and message != sent:
                await socket.send_str(sent := message)
            await change.wait()
        await socket.close()
