"""One sidecar's WebSocket. It has no task of its own, since there may be tens of thousands."""

import asyncio
import logging
import ssl
from collections.abc import Callable
from http import HTTPStatus

from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from gangkeeper_operator.api import protocol
from gangkeeper_operator.hub import allowance
from gangkeeper_operator.hub.channel import Channel
from gangkeeper_operator.hub.tls import Stream

_MAX_STRANGER_BYTES, _MAX_REQUEST_LINES = 32 << 10, 64
_MAX_UNSENT_BYTES = 256 << 10  # To a host that reads nothing. It is told anew when it reconnects.
_MAX_FRAME_BYTES = protocol.MAX_MESSAGE_BYTES + (64 << 10)  # With what TLS adds.
_LINGER_SECONDS = 1

log = logging.getLogger(__name__)
_silent = logging.Logger("websockets", logging.CRITICAL)  # Or a stranger could fill the log.


class Connection(Stream):
    def __init__(self, tls: ssl.SSLContext | None, clock: Callable[[], float]) -> None:
        super().__init__(tls)
        self._clock = clock
        self._socket = ServerProtocol(max_size=protocol.MAX_MESSAGE_BYTES, logger=_silent)
        self._request: asyncio.Future[Request | None] | None = asyncio.Future()
        self._channel: Channel | None = None
        self._pod_uid = ""
        self._told: bytes | None = None
        self._partial: bytes | None = None  # Of a text in several frames.
        self._unexplained_bytes = 0  # Read since the last whole frame.

    async def request(self) -> Request | None:
        """None if the other side goes away first."""
        assert self._request is not None
        try:
            return await self._request
        finally:
            self._request = None

    def refuse(self, status: HTTPStatus, why: str) -> None:
        if self._may_answer():
            self._socket.send_response(self._socket.reject(status, why))
            self._flush()

    def accept(self, request: Request) -> bool:
        if not self._may_answer():
            return False
        self._socket.send_response(self._socket.accept(request))
        request.headers.clear()  # The parser holds on to them.
        return self._socket.state is State.OPEN

    def join(self, channel: Channel, pod_uid: str) -> None:
        self._channel, self._pod_uid = channel, pod_uid
        self._budget = channel.allowances[pod_uid]
        channel.attach(pod_uid, self)
        self._flush()

    def tell(self, message: bytes) -> None:
        if message != self._told and self._socket.state is State.OPEN:
            self._told = message
            self._socket.send_text(message)
            self._flush()

    def close(self, code: CloseCode = CloseCode.NORMAL_CLOSURE) -> None:
        if self._socket.state is State.OPEN:
            self._socket.send_close(code)
        self._flush()
        self._hang_up()

    def abort(self) -> None:
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._unexplained_bytes += len(data)
        super().data_received(data)
        limit = _MAX_STRANGER_BYTES if self._channel is None else _MAX_FRAME_BYTES
        if self._unexplained_bytes > limit:
            self.transport.abort()

    def received(self, data: bytes) -> None:
        if self._channel is None:
            self._read_request(data)
        else:
            self._socket.receive_data(data)
            for event in self._socket.events_received():
                if isinstance(event, Frame) and not self.transport.is_closing():
                    self._take(event, self._channel)
        self._flush()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._request and not self._request.done():
            self._request.set_result(None)
        if self._channel is not None:
            self._channel.detach(self._pod_uid, self)

    def _read_request(self, data: bytes) -> None:
        """By lines, so that no frame of a stranger's is ever parsed."""
        lines = data.splitlines(keepends=True)
        for line in lines:
            if self._request is None or self._request.done() or len(lines) > _MAX_REQUEST_LINES:
                self.transport.abort()
                return
            self._socket.receive_data(line)
            for event in self._socket.events_received():
                assert isinstance(event, Request)
                self._request.set_result(event)

    def _may_answer(self) -> bool:
        return not self.transport.is_closing() and not self._socket.eof_sent

    def _take(self, frame: Frame, channel: Channel) -> None:
        cost = max(self._unexplained_bytes, allowance.MESSAGE_COST)
        now, self._unexplained_bytes = self._clock(), 0
        if not self._budget.spend(cost, now):
            log.warning("pod %s has sent too much, and is cut off for a while", self._pod_uid)
            self.close(CloseCode.POLICY_VIOLATION)
            return
        if frame.opcode is Opcode.TEXT:
            text = bytes(frame.data)
        elif frame.opcode is Opcode.CONT and self._partial is not None:
            text = self._partial + frame.data
        else:
            return
        if not frame.fin:
            self._partial = text
            return
        self._partial = None
        try:
            report = protocol.decode(text)
        except ValueError as error:
            log.warning("pod %s sent a malformed message: %.300r", self._pod_uid, str(error))
            self.close(CloseCode.UNSUPPORTED_DATA)
            return
        if report is not None:
            channel.hear(self._pod_uid, report, now)

    def _flush(self) -> None:
        if not (pieces := self._socket.data_to_send()) or self.transport.is_closing():
            return
        if self.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            self.transport.abort()
            return
        if data := b"".join(pieces):
            self.write(data)
        if self._socket.eof_sent:
            self._hang_up()

    def _hang_up(self) -> None:
        self.transport.close()
        if self.transport.get_write_buffer_size():
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.transport.abort)
