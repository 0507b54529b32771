"""Waiting for a condition."""

import time
from collections.abc import Callable

from e2e.harness.shell import HarnessError


class WaitTimeout(HarnessError):
    """A condition did not come true in time."""


def wait_until(
    condition: Callable[[], object],
    what: str,
    timeout: float = 60,
    explain: Callable[[], str] = str,
    period: float = 0.1,
) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise WaitTimeout(f"Waited {timeout:g} s for {what}.\n{explain()}".rstrip())
        time.sleep(period)
