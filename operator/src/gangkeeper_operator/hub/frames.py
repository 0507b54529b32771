"""WebSocket frames (RFC 6455). The library's parser costs more CPU and memory for each sidecar."""

import functools

from websockets.frames import CloseCode, Frame, Opcode

try:
    from websockets.speedups import apply_mask
except ImportError:
    from websockets.utils import apply_mask

# A frame's first byte.
FINAL, MORE, TEXT, BINARY, CLOSE, PING, PONG = 0x80, 0x0, 0x1, 0x2, 0x88, 0x89, 0x8A
_DATA = frozenset(kind | last for kind in (MORE, TEXT, BINARY) for last in (0, FINAL))
_MASKED, _MAX_SHORT_LENGTH = 0x80, 125
_LENGTH_BYTES = {126: 2, 127: 8}


class CloseError(Exception):
    """The connection is to be closed, with this code."""

    def __init__(self, code: CloseCode) -> None:
        self.code = code


def read(data: bytes | bytearray, start: int, limit: int) -> tuple[int, bytes, int] | None:
    """A client's frame: its first byte, its payload and its end. None if it has not all come."""
    at = start + 2
    if len(data) < at:
        return None
    head, length = data[start], data[start + 1] - _MASKED
    is_long = length > _MAX_SHORT_LENGTH
    if length < 0 or (head not in _DATA and (is_long or head not in (PING, PONG, CLOSE))):
        raise CloseError(CloseCode.PROTOCOL_ERROR)
    if is_long:
        at += _LENGTH_BYTES[length]
        if len(data) < at:
            return None
        length = int.from_bytes(data[start + 2 : at])
    if length > limit:
        raise CloseError(CloseCode.MESSAGE_TOO_BIG)
    end = at + 4 + length
    if len(data) < end:
        return None
    return head, apply_mask(data[at + 4 : end], data[at : at + 4]), end


@functools.lru_cache(8)  # A whole gang is told the same.
def text(message: bytes) -> bytes:
    return Frame(Opcode.TEXT, message).serialize(mask=False)


def pong(ping: bytes) -> bytes:
    return bytes((PONG, len(ping))) + ping


def close(code: CloseCode) -> bytes:
    return bytes((CLOSE, 2)) + code.to_bytes(2)
