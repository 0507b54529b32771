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
_JOINING = 0.5
_KILLED = 137


class Rank:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.cells: tuple[float, ...] = ()
        self.facts: dict[str, Any] = {}
        self.gone_at: float | None = None
        self.stopped_at: float | None = None
        self.is_helper = False
        self.descriptor: int | None = None  # Readable once it has ended.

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

    @property
    def world(self) -> float:
        """The size of its process group: 0 with none."""
        return float(self.facts.get("world", _JOINING)) if self.facts.get("member") is True else 0

    @property
    def peer_failed(self) -> bool:
        """It raised of a broken collective, or gave up after a long wait in one."""
        waited_at = self.cells[slot.LONG_WAIT_AT]
        gave_up = waited_at > self.cells[slot.STEPPED_AT] and self.ended_at - waited_at < 2
        return bool(self.cells[slot.PEER_FAILED]) or (
            gave_up and self.exit_code not in (_KILLED, None)
        )

    @property
    def is_under_shell(self) -> bool:
        return self.facts.get("underShell") is True

    @property
    def has_failed(self) -> bool:
        # A shell tells nobody how its child ended. One that ran no exit handler was killed.
        was_killed = self.is_under_shell and not self.alive and not self.cells[slot.ENDED_AT]
        return was_killed if self.exit_code is None else self.exit_code != 0

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def is_sampled(self, now: float) -> bool:
        fresh = now - self.cells[slot.SAMPLED_AT] < _FRESH_SECONDS
        return self.alive and fresh and not self.stopped_at

    def is_waiting(self, now: float) -> bool:
        return self.is_sampled(now) and self.facts.get("waiting") is True

    def has_finished_failing(self, now: float) -> bool:
        has_left = not self.alive or self.facts.get("hasLeft") is True
        return has_left or now - self.ended_at > _EXIT_SECONDS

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
        if not self.alive:
            self.close()
        elif self.descriptor is None and self.is_under_shell:
            with contextlib.suppress(OSError, AttributeError):
                self.descriptor = os.pidfd_open(self.pid)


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
            if rank.cells and rank.started_at and pid not in self._by_pid:
                steps = (each.cells[slot.FIRST_STEPPED_AT] for each in self.true if each.alive)
                rank.is_helper = any(0 < at < rank.started_at for at in steps)
                self._by_pid[pid] = rank
        self._sort_out()

    def descriptors(self) -> list[int]:
        return [rank.descriptor for rank in self.true if rank.descriptor is not None]

    def close(self) -> None:
        for rank in self._by_pid.values():
            rank.close()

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
            if rank.has_failed
            and (self._ended_before_stop is None or rank.pid in self._ended_before_stop)
        ]
        return min(failed, key=lambda r: (r.peer_failed, r.ended_at), default=None)

    def _sort_out(self) -> None:
        """Tells ranks from helpers, whose exits are the program's own business.

        A helper starts once training is under way, repeats an earlier rank's number, or is
        in another process group than the one that steps, or else than the largest.
        """
        probed = sorted(self._by_pid.values(), key=lambda rank: rank.started_at)
        if self.true and not any(rank.alive for rank in self.true):
            # As in `python prepare.py && python train.py`, the next program starts afresh.
            ended_at = max(rank.ended_at for rank in self.true)
            if successor := next((rank for rank in probed if rank.started_at > ended_at), None):
                self.renewed_at = successor.started_at
        self.probed = [rank for rank in probed if rank.alive or rank.started_at >= self.renewed_at]

        candidates = [rank for rank in self.probed if not rank.is_helper]
        steppers = [rank for rank in candidates if rank.cells[slot.STEPS]]
        world = max((rank.world for rank in steppers or candidates), default=0)
        # One that is still joining has no size yet.
        members = [rank for rank in candidates if rank.world in (world, min(world, _JOINING))]
        by_number = {rank.number: rank for rank in reversed(members)}
        self.true = list(reversed(by_number.values()))

        # Or a program that starts helpers for weeks would fill the volume.
        ended = [rank for rank in probed if not rank.alive and rank not in self.true]
        for rank in ended[:-_KEPT_ENDED_HELPERS]:
            del self._by_pid[rank.pid]
            slot.remove(self._directory, rank.pid)
