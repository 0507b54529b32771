"""What the probes of one attempt have written, gathered for the host."""

from __future__ import annotations

import contextlib
import math
import os
from typing import Any

from gangkeeper import procfs, slot

# A probe samples four times a second. An older sample means that something holds the GIL.
_FRESH_SECONDS = 2.0
# What a rank that has raised gets for its exit handlers, before its failure stops the gang.
_EXIT_SECONDS = 5.0
_KEPT_ENDED_HELPERS = 16


class Rank:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.cells: tuple[float, ...] = ()
        self.facts: dict[str, Any] = {}
        self.gone_at: float | None = None
        self.stopped_at: float | None = None

    @property
    def alive(self) -> bool:
        return self.gone_at is None

    @property
    def number(self) -> int | None:
        return self.facts.get("rank")

    @property
    def started_at(self) -> float:
        return self.cells[slot.STARTED_AT]

    @property
    def ended_at(self) -> float:
        return self.cells[slot.ENDED_AT] or self.gone_at or math.inf

    @property
    def exit_code(self) -> int | None:
        code = int(self.cells[slot.EXIT_CODE_PLUS_ONE]) - 1
        return code if 0 <= code <= 255 else None

    def is_waiting(self, now: float) -> bool:
        fresh = now - self.cells[slot.SAMPLED_AT] < _FRESH_SECONDS
        return self.alive and fresh and not self.stopped_at and self.facts.get("waiting") is True

    def has_finished_failing(self, now: float) -> bool:
        return not self.alive or now - self.ended_at > _EXIT_SECONDS

    def refresh(self, directory: str, now: float) -> None:
        if not self.alive and self.exit_code is not None and now - self.ended_at > 60:
            return  # Nobody will write to it again.
        if self.alive:
            process = procfs.process(self.pid)
            if process is None or process.state in "ZX":
                self.gone_at = now
            stopped = process is not None and process.state == "T"
            self.stopped_at = (self.stopped_at or now) if stopped else None
        if contents := slot.read(os.path.join(directory, str(self.pid))):
            self.cells, self.facts = contents[0], contents[1] or self.facts


class Ranks:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._by_pid: dict[int, Rank] = {}
        self._ended_before_stop: set[int] | None = None
        # Every process with a probe, in the program that is running now. Any may show progress.
        self.probed: list[Rank] = []
        # Those of them that the gang depends on.
        self.true: list[Rank] = []
        # When that program began, if an earlier one had ranks in this attempt.
        self.renewed_at = 0.0

    def refresh(self, now: float) -> None:
        names: list[str] = []
        with contextlib.suppress(OSError):
            names = os.listdir(self._directory)
        for pid in (int(name) for name in names if name.isascii() and name.isdigit()):
            rank = self._by_pid.get(pid) or Rank(pid)
            rank.refresh(self._directory, now)
            if rank.cells and rank.started_at:
                self._by_pid[pid] = rank
        self._sort_out()

    def note_stop(self, now: float) -> None:
        """Exits from here on are our doing, and no evidence of anything."""
        if self._ended_before_stop is None:
            self.refresh(now)
            self._ended_before_stop = {r.pid for r in self.true if r.ended_at < math.inf}

    def latest(self, cell: int) -> float:
        return max((rank.cells[cell] for rank in self.probed), default=0.0)

    def first_failed(self) -> Rank | None:
        """Among ranks that failed by themselves, the first whose fault was its own."""
        failed = [
            rank
            for rank in self.true
            if rank.exit_code
            and (self._ended_before_stop is None or rank.pid in self._ended_before_stop)
        ]
        return min(failed, key=lambda r: (r.cells[slot.PEER_FAILED], r.ended_at), default=None)

    def _sort_out(self) -> None:
        """Tells ranks from helpers, whose exits are the program's own business.

        A helper repeats an earlier rank's number, or is outside the largest process group.
        """
        probed = sorted(self._by_pid.values(), key=lambda rank: rank.started_at)
        if self.true and not any(rank.alive for rank in self.true):
            # As in `python prepare.py && python train.py`, the next program starts afresh.
            ended_at = max(rank.ended_at for rank in self.true)
            if successor := next((rank for rank in probed if rank.started_at > ended_at), None):
                self.renewed_at = successor.started_at
        self.probed = [rank for rank in probed if rank.alive or rank.started_at >= self.renewed_at]

        members = [rank for rank in self.probed if rank.facts.get("member") is True]
        world = max((rank.facts.get("world", 0) for rank in members), default=0)
        members = [rank for rank in members if rank.facts.get("world", world) == world]
        by_number = {rank.number: rank for rank in reversed(members or self.probed)}
        self.true = list(reversed(by_number.values()))

        # Or a program that starts helpers for weeks would fill the volume.
        ended = [rank for rank in probed if not rank.alive and rank not in self.true]
        for rank in ended[:-_KEPT_ENDED_HELPERS]:
            del self._by_pid[rank.pid]
            slot.remove(self._directory, rank.pid)
