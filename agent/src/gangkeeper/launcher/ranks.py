"""What the probes of one attempt have written, gathered for the host."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from gangkeeper import procfs, slot

# A probe samples four times a second. An older sample means that something holds the GIL.
_FRESH_SECONDS = 2.0
MAX_REPORTED_RANKS = 128


class Rank:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.cells: tuple[float, ...] = ()
        self.facts: dict[str, Any] = {}
        self.alive = True

    @property
    def number(self) -> int | None:
        number = self.facts.get("rank")
        return number if isinstance(number, int) and number >= 0 else None

    @property
    def exit_code(self) -> int | None:
        code = int(self.cells[slot.EXIT_CODE_PLUS_ONE]) - 1
        return code if code >= 0 else None

    def is_waiting(self, now: float) -> bool:
        fresh = now - self.cells[slot.SAMPLED_AT] < _FRESH_SECONDS
        return self.alive and fresh and self.facts.get("waiting") is True


class Ranks:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._by_pid: dict[int, Rank] = {}
        self._ended_before_stop: set[int] | None = None

    @property
    def all(self) -> list[Rank]:
        return list(self._by_pid.values())

    def refresh(self) -> None:
        names: list[str] = []
        with contextlib.suppress(OSError):
            names = os.listdir(self._directory)
        for pid in (int(name) for name in names if name.isascii() and name.isdigit()):
            rank = self._by_pid.get(pid) or Rank(pid)
            contents = slot.read(os.path.join(self._directory, str(pid)))
            if contents is not None:
                rank.cells, rank.facts = contents[0], contents[1] or rank.facts
                rank.alive = procfs.is_alive(pid)
                self._by_pid[pid] = rank

    def note_stop(self) -> None:
        """Exits from here on are our doing, and no evidence of anything."""
        if self._ended_before_stop is None:
            self.refresh()
            self._ended_before_stop = {
                rank.pid for rank in self.all if rank.cells[slot.ENDED_AT] or not rank.alive
            }

    def latest(self, cell: int) -> float:
        return max((rank.cells[cell] for rank in self.all), default=0.0)

    def first_failed(self) -> Rank | None:
        """Among ranks that failed by themselves, the first whose fault was its own."""
        # A failure after which the program went on to start new ranks was one it expected.
        last_start = self.latest(slot.STARTED_AT)
        failed = [
            rank
            for rank in self.all
            if rank.exit_code
            and rank.cells[slot.ENDED_AT] >= last_start
            and (self._ended_before_stop is None or rank.pid in self._ended_before_stop)
        ]
        return min(
            failed, key=lambda r: (r.cells[slot.PEER_FAILED], r.cells[slot.ENDED_AT]), default=None
        )
