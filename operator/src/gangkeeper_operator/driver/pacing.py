"""Shares the event loop and the API server between all jobs."""

import asyncio
import contextlib
from collections.abc import Callable, Hashable, Iterator

from gangkeeper_operator.driver import clock

_SHARE = 1 / 3
_STINT_SECONDS = 0.02
_WRITES_A_SECOND, _WRITES_A_SECOND_IN_A_STORM, _BURST_SECONDS = 25, 2, 2
_WRITES_AT_ONCE = 8  # Or a restart's would queue behind them, in an API server that is slow.


class Pacer:
    """Without it, a thousand jobs with news would keep heartbeats and the Lease waiting."""

    def __init__(self, is_hub_crowded: Callable[[], bool] = lambda: False) -> None:
        self._is_hub_crowded = is_hub_crowded
        self._waiting: dict[Hashable, asyncio.Future[None]] = {}
        self._hurried: dict[Hashable, None] = {}  # Those of them with news, in order.
        self._paid_at = self._writes_paid_at = 0.0
        self._usual_seconds = 0.001
        self._open_writes = 0

    async def wait_for_turn(self, job: Hashable, *, has_news: bool) -> None:
        if self._waiting or self._paid_at - clock.now() > _STINT_SECONDS:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_later(_STINT_SECONDS, self._begin_stint)
            turn = self._waiting[job] = loop.create_future()
            if has_news:
                self.hurry(job)
            await turn

    def hurry(self, job: Hashable) -> None:
        """If it is waiting. A restart takes several turns, and can't queue for each."""
        if job in self._waiting:
            self._hurried[job] = None

    def charge(self, began: float, seconds: float) -> None:
        # One long decision is not paid off by every other job's waiting.
        counted = min(seconds, _STINT_SECONDS)
        self._paid_at = max(self._paid_at, began) + counted / _SHARE + seconds - counted
        self._paid_at = min(self._paid_at, began + seconds + 2 * _STINT_SECONDS)
        self._usual_seconds += (max(counted, 1e-4) - self._usual_seconds) / 16

    def may_write(self, *, is_news: bool) -> bool:
        """For a status that nothing waits for. Mere progress leaves half of the room to news."""
        now, share = clock.now(), 1 if is_news else 1 / 2
        is_rationed = self._writes_paid_at - now > share * _BURST_SECONDS
        if is_rationed or self._open_writes >= share * _WRITES_AT_ONCE:
            return False
        rate = _WRITES_A_SECOND_IN_A_STORM if self._is_hub_crowded() else _WRITES_A_SECOND
        self._writes_paid_at = max(self._writes_paid_at, now) + 1 / rate
        return True

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        self._open_writes += 1
        try:
            yield
        finally:
            self._open_writes -= 1

    def _begin_stint(self) -> None:
        """Several jobs at once, since a busy loop comes round seldom."""
        # News gets every other place, so that no amount of it shuts out the rest.
        places = max(2, round(_STINT_SECONDS / self._usual_seconds))
        for place in range(min(places, len(self._waiting))):
            job = next(iter(self._hurried if self._hurried and place % 2 == 0 else self._waiting))
            self._hurried.pop(job, None)
            if not (turn := self._waiting.pop(job)).cancelled():
                turn.set_result(None)
        if self._waiting:
            asyncio.get_running_loop().call_later(_STINT_SECONDS / _SHARE, self._begin_stint)
