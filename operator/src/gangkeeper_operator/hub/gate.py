"""Accepts connections, and bounds those that have yet to prove who they are."""

import asyncio
import collections
import contextlib
import socket
import struct
from collections.abc import Awaitable, Callable

MAX_STRANGERS_PER_ADDRESS = 32
STRANGER_SECONDS = 10
# A sidecar gives up after 10 s. In a storm, all handshakes would be with those that have.
_MAX_QUEUED_SECONDS = 7
_LAST_DATA_RECEIVED = struct.Struct("52xI")  # In TCP_INFO: milliseconds ago.


class Gate:
    def __init__(self, vet: Callable[[socket.socket], Awaitable[None]]) -> None:
        self._vet = vet
        self._strangers: collections.Counter[str] = collections.Counter()
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self, host: str | None, port: int) -> int:
        if host is None and socket.has_dualstack_ipv6():
            family, both = socket.AF_INET6, True
        else:
            family, both = socket.AF_INET, False
        self._listener = socket.create_server(
            (host or "", port), family=family, dualstack_ipv6=both, backlog=4096
        )
        self._listener.setblocking(False)
        asyncio.get_running_loop().add_reader(self._listener.fileno(), self._accept)
        return int(self._listener.getsockname()[1])

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener.fileno())
        self._listener.close()
        for task in self._tasks:
            task.cancel()

    def _accept(self) -> None:
        # A few at a time, so that a storm of handshakes leaves room for heartbeats.
        with contextlib.suppress(OSError):
            for _ in range(16):
                connection, peer = self._listener.accept()
                if self._strangers[peer[0]] >= MAX_STRANGERS_PER_ADDRESS or _is_stale(connection):
                    connection.close()
                    continue
                self._strangers[peer[0]] += 1
                self._tasks.add(task := asyncio.create_task(self._hold(connection, peer[0])))
                task.add_done_callback(self._tasks.discard)

    async def _hold(self, connection: socket.socket, address: str) -> None:
        try:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(STRANGER_SECONDS):
                    await self._vet(connection)
        finally:
            self._strangers[address] -= 1
            if not self._strangers[address]:
                del self._strangers[address]


def _is_stale(connection: socket.socket) -> bool:
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED.size)
    return bool(_LAST_DATA_RECEIVED.unpack(info)[0] > 1000 * _MAX_QUEUED_SECONDS)
