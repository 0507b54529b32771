"""Shares the event loop between all jobs' decisions and everything else."""

import asyncio

from gangkeeper_operator.driver import clock

_SHARE = 0.5
_STINT_SECONDS = 0.02


class Pacer:
    """Without it, a thousand jobs with news would keep heartbeats and the Lease waiting."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._paid_at = 0.0

    async def wait_for_turn(self) -> None:
        async with self._queue:
            if self._paid_at - clock.now() > _STINT_SECONDS:
                await asyncio.sleep(_STINT_SECONDS)

    def charge(self, began: float, seconds: float) -> None:
        # One long decision is not paid off by every other job's waiting.
        cost = min(seconds, _STINT_SECONDS) / _SHARE + max(0, seconds - _STINT_SECONDS)
        self._paid_at = max(self._paid_at, began) + cost
