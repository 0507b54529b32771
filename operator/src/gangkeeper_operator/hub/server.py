"""The WebSocket endpoint that sidecars connect to."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Callable

import pydantic
from aiohttp import WSCloseCode, WSMsgType, web

from gangkeeper_operator.api import protocol
from gangkeeper_operator.hub import allowance, identity
from gangkeeper_operator.hub.channel import Channel
from gangkeeper_operator.hub.gate import Gate

PATH = "/agent"
_CONNECTIONS_PER_POD = 2  # A sidecar may be back before its old one is known to be dead.

log = logging.getLogger(__name__)


class _Envelope(protocol.Message):
    type: str


class Hub:
    def __init__(self, authenticate: identity.Authenticate, clock: Callable[[], float]) -> None:
        self._authenticate = authenticate
        self._clock = clock
        self._channels: dict[str, Channel] = {}
        self._gate: Gate | None = None
        self._sockets: dict[str, list[web.Request]] = {}
        app = web.Application()
        app.router.add_get(PATH, self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def start(self, host: str | None, port: int, tls: ssl.SSLContext | None = None) -> int:
        await self._runner.setup()
        assert self._runner.server is not None
        self._gate = Gate(self._runner.server, tls)
        return self._gate.open(host, port)

    async def stop(self) -> None:
        if self._gate is not None:
            self._gate.close()
        await self._runner.cleanup()

    def open_channel(self, job_uid: str, wake: Callable[[], None]) -> Channel:
        channel = self._channels[job_uid] = Channel(wake)
        return channel

    def reports(self, job_uid: str) -> list[protocol.Report]:
        channel = self._channels.get(job_uid)
        return [each.report for each in channel.reports.values()] if channel else []

    def close_channel(self, job_uid: str) -> None:
        self._channels.pop(job_uid).close()

    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        peer, channel = request.get_extra_info("peername"), None
        try:
            who = await self._identify(request)
            channel = self._admit(who) if who else None
        finally:
            if self._gate is not None and peer:
                self._gate.settle(peer, is_known=channel is not None)
        socket = web.WebSocketResponse(
            max_msg_size=protocol.MAX_MESSAGE_BYTES, compress=False, autoping=False, timeout=1
        )
        await socket.prepare(request)
        if who is None or channel is None:
            await socket.send_str(protocol.DISMISSAL.model_dump_json())
            await socket.close()
            return socket

        others = self._sockets.setdefault(who.pod_uid, [])
        others.append(request)
        for old in others[:-_CONNECTIONS_PER_POD]:
            if old.transport is not None:
                old.transport.abort()
        # A task of its own, so that a frozen host holds up nobody else.
        sender = asyncio.create_task(_keep_informed(socket, channel, who.pod_uid))
        try:
            with contextlib.suppress(ConnectionError):
                await self._listen(socket, channel, who)
        finally:
            sender.cancel()
            others.remove(request)
            if not others:
                del self._sockets[who.pod_uid]
        return socket

    def _admit(self, who: identity.Identity) -> Channel:
        channel, now = self._channels.get(who.job_uid), self._clock()
        if channel is None:
            raise web.HTTPServiceUnavailable(text="this pod's job is not being driven")
        budget = channel.allowances[who.pod_uid]
        if budget.is_overdrawn(now) or not budget.spend(allowance.CONNECTION_COST, now):
            raise web.HTTPTooManyRequests(text="this pod has sent too much")
        return channel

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
        budget = channel.allowances[who.pod_uid]
        async for message in socket:
            size = len(message.data) if isinstance(message.data, str | bytes) else 0
            if not budget.spend(max(size, allowance.MESSAGE_COST), self._clock()):
                log.warning("pod %s has sent too much, and is cut off for a while", who.pod_uid)
                await socket.close(code=WSCloseCode.POLICY_VIOLATION)
                return
            if message.type == WSMsgType.PING:
                await socket.pong(message.data)
            if message.type != WSMsgType.TEXT:
                continue
            try:
                report = _parse(message.data)
            except pydantic.ValidationError as error:
                problem = error.errors(include_input=False, include_url=False)[0]
                log.warning("pod %s sent a malformed message: %.300r", who.pod_uid, problem)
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
