"""An event loop that skips ahead to its next timer, and whose time is the operator's."""

import asyncio
import selectors
from unittest import mock

from gangkeeper_operator.driver import clock


class _Selector(selectors.SelectSelector):
    seconds = 0.0

    def select(self, timeout=None):
        self.seconds += max(timeout or 0, 1e-6)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._timeline = _Selector()
        super().__init__(self._timeline)

    def time(self):
        return self._timeline.seconds

    def block(self, seconds):
        self._timeline.seconds += seconds


def run(work, start):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        loop = runner.get_loop()
        with mock.patch.object(clock, "now", lambda: start + loop.time()):
            return runner.run(work)
