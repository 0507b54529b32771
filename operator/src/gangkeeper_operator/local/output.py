"""Shows each host's output on stderr, a line at a time, behind the host's number."""

import asyncio
import contextlib
import re
import sys

_LINE_END = re.compile(rb"\r\n|\r|\n")
_MAX_LINE_BYTES = 65536


async def show(stream: asyncio.StreamReader, host: int) -> None:
    prefix = f"[host {host}] ".encode()
    unfinished = b""
    while chunk := await stream.read(_MAX_LINE_BYTES):
        *lines, unfinished = _LINE_END.split(unfinished + chunk)
        if len(unfinished) >= _MAX_LINE_BYTES:
            lines, unfinished = [*lines, unfinished], b""
        _write(b"".join(prefix + line + b"\n" for line in lines))
    if unfinished:
        _write(prefix + unfinished + b"\n")


def _write(data: bytes) -> None:
    with contextlib.suppress(BrokenPipeError):
        sys.stderr.buffer.write(data)
        sys.stderr.buffer.flush()
