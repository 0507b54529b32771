"""Cuts a host's output into lines."""

import re

_LINE_END = re.compile(rb"\r\n|\r|\n")
MAX_LINE_BYTES = 65536


class Lines:
    def __init__(self) -> None:
        self._unfinished = b""

    def take(self, chunk: bytes) -> list[bytes]:
        """An empty chunk is the end of the stream."""
        *lines, self._unfinished = _LINE_END.split(self._unfinished + chunk)
        if len(self._unfinished) >= (MAX_LINE_BYTES if chunk else 1):
            lines, self._unfinished = [*lines, self._unfinished], b""
        return lines
