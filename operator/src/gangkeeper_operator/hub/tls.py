"""TLS under a protocol. The event loops' own keep a 256 KiB buffer for each connection."""

import abc
import asyncio
import ssl
from typing import cast

_RECORD_BYTES = 16384


class Stream(asyncio.Protocol, abc.ABC):
    """Subclasses get plain text, a record at a time. Without a context, nothing is encrypted."""

    def __init__(self, context: ssl.SSLContext | None, most_unexplained_bytes: int) -> None:
        # Read since a subclass last made sense of it all, and set this to 0.
        self.unexplained_bytes, self.most_unexplained_bytes = 0, most_unexplained_bytes
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None
        if context is not None:
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._is_shaking_hands = context is not None

    @abc.abstractmethod
    def received(self, data: bytes) -> None: ...

    def write(self, data: bytes) -> None:
        if self.transport.is_closing():
            return
        if self._tls is not None:
            self._tls.write(data)
            data = self._outgoing.read()
        self.transport.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if len(data) > _RECORD_BYTES:
            # In pieces, so that a flood is cut off before much of it has been parsed.
            for start in range(0, len(data), _RECORD_BYTES):
                if not self.transport.is_closing():
                    self.data_received(data[start : start + _RECORD_BYTES])
            return
        self.unexplained_bytes += len(data)
        if self._tls is None:
            self.received(data)
        else:
            self._incoming.write(data)
            self._decrypt(self._tls)
        if self.unexplained_bytes > self.most_unexplained_bytes:
            self.transport.abort()

    def _decrypt(self, tls: ssl.SSLObject) -> None:
        try:
            if self._is_shaking_hands:
                tls.do_handshake()
                self._is_shaking_hands = False
            while self._incoming.pending and not self.transport.is_closing():
                if data := tls.read(_RECORD_BYTES):
                    self.received(data)
                else:
                    self.transport.abort()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError:
            self.transport.abort()
        if self._outgoing.pending and not self.transport.is_closing():
            self.transport.write(self._outgoing.read())
