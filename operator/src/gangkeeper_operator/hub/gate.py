"""Accepts connections, and bounds those that have yet to prove who they are."""

import asyncio
import collections
import contextlib
import socket
import struct
from collections.abc import Awaitable, Callable

MAX_STRANGERS_PER_ADDRESS = 32
STRANGER_SECONDS = 10
_REFUSED_SECONDS = 1  # One that was refused goes on counting, which bounds their rate too.
# The rest of a storm waits in the kernel, so that it leaves the loop to heartbeats and the Lease.
# One that dawdles gives up its place, though not its connection.
_HANDSHAKES_AT_ONCE, _PLACE_SECONDS = 256, 0.5
# A sidecar gives up after 10 s. In a storm, all handshakes would be with those that have.
_MAX_QUEUED_SECONDS, _BACKLOG = 7, 4096
_CROWDED_SECONDS = 2
_TCP_INFO = struct.Struct("B51xI")  # Its state, and the milliseconds since data last came.
_ESTABLISHED = 1


class Gate:
    def __init__(self, vet: Callable[[socket.socket], Awaitable[bool]]) -> None:
        """`vet` says whether the connection has been admitted."""
        self._vet = vet
        self._strangers: collections.Counter[str] = collections.Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._places: dict[object, asyncio.TimerHandle] = {}  # By task.
        self._is_open = self._is_accepting = False
        self._crowded_until = 0.0

    def open(self, host: str | None, port: int) -> int:
        both = host is None and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        self._listener = socket.create_server(
            (host or "", port), family=family, dualstack_ipv6=both, backlog=_BACKLOG
        )
        self._listener.setblocking(False)
        self._loop, self._is_open = asyncio.get_running_loop(), True
        self._adjust()
        return int(self._listener.getsockname()[1])

    def close(self) -> None:
        self._is_open = False
        self._adjust()
        self._listener.close()
        for task in self._tasks:
            task.cancel()

    def is_crowded(self) -> bool:
        return self._loop.time() < self._crowded_until

    def _adjust(self) -> None:
        if len(self._places) > _HANDSHAKES_AT_ONCE / 4:  # It empties in waves.
            self._crowded_until = self._loop.time() + _CROWDED_SECONDS
        has_room = self._is_open and len(self._places) < _HANDSHAKES_AT_ONCE
        if has_room and not self._is_accepting:
            self._loop.add_reader(self._listener.fileno(), self._accept)
        elif self._is_accepting and not has_room:
            self._loop.remove_reader(self._listener.fileno())
        self._is_accepting = has_room

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            for _ in range(_HANDSHAKES_AT_ONCE - len(self._places)):
                connection, peer = self._listener.accept()
                address = peer[0]
                if self._strangers[address] >= MAX_STRANGERS_PER_ADDRESS or _is_stale(connection):
                    connection.close()
                    continue
                self._strangers[address] += 1
                self._tasks.add(task := asyncio.create_task(self._hold(connection, address)))
                self._places[task] = self._loop.call_later(_PLACE_SECONDS, self._free_place, task)
                task.add_done_callback(self._tasks.discard)
                task.add_done_callback(self._free_place)
        self._adjust()

    def _free_place(self, task: object) -> None:
        if timer := self._places.pop(task, None):
            timer.cancel()
            self._adjust()

    async def _hold(self, connection: socket.socket, address: str) -> None:
        try:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(STRANGER_SECONDS):
                    if await self._vet(connection):
                        return
            self._free_place(asyncio.current_task())
            await asyncio.sleep(_REFUSED_SECONDS)
        finally:
            self._strangers[address] -= 1
            if not self._strangers[address]:
                del self._strangers[address]


def _is_stale(connection: socket.socket) -> bool:
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    state, milliseconds = _TCP_INFO.unpack(info)
    return bool(state != _ESTABLISHED or milliseconds > 1000 * _MAX_QUEUED_SECONDS)
