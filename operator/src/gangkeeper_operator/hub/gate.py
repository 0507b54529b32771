"""Accepts connections, and bounds those that have yet to prove who they are."""

import asyncio
import collections
import contextlib
import socket
import ssl
from collections.abc import Callable

MAX_STRANGERS_PER_ADDRESS = 32
STRANGER_SECONDS = 10

Peer = tuple[str, int]


class Gate:
    def __init__(
        self, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        self._protocol = protocol
        self._tls = tls
        self._strangers: collections.Counter[str] = collections.Counter()
        self._verdicts: dict[Peer, asyncio.Future[bool]] = {}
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

    def settle(self, peer: Peer, *, is_known: bool) -> None:
        if (verdict := self._verdicts.get(peer[:2])) and not verdict.done():
            verdict.set_result(is_known)

    def _accept(self) -> None:
        # A few at a time, so that a storm of handshakes leaves room for heartbeats.
        with contextlib.suppress(OSError):
            for _ in range(16):
                connection, peer = self._listener.accept()
                if self._strangers[peer[0]] >= MAX_STRANGERS_PER_ADDRESS:
                    connection.close()
                    continue
                self._strangers[peer[0]] += 1
                self._tasks.add(task := asyncio.create_task(self._vet(connection, peer[:2])))
                task.add_done_callback(self._tasks.discard)

    async def _vet(self, connection: socket.socket, peer: Peer) -> None:
        loop, transport = asyncio.get_running_loop(), None
        verdict = self._verdicts[peer] = loop.create_future()
        try:
            async with asyncio.timeout(STRANGER_SECONDS):
                accepted = loop.connect_accepted_socket(self._protocol, connection, ssl=self._tls)
                transport, _ = await accepted
                if await verdict:
                    transport = None
                else:
                    await asyncio.sleep(0.1)  # For the refusal to be written.
        except OSError:
            pass
        finally:
            if transport is not None:
                transport.close()
            self._verdicts.pop(peer, None)
            self._strangers[peer[0]] -= 1
            if not self._strangers[peer[0]]:
                del self._strangers[peer[0]]
