"""Seconds since the epoch that never jump, whatever is done to the system's time."""

import time

_OFFSET = time.time() - time.monotonic()


def now() -> float:
    return _OFFSET + time.monotonic()
