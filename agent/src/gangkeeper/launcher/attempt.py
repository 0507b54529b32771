"""One attempt on this host, and what there is to report about it."""

from __future__ import annotations

import os
import shutil
import signal
import time
from typing import Any

from gangkeeper import layout, slot
from gangkeeper.launcher import environment, evidence, usage
from gangkeeper.launcher.family import Family
from gangkeeper.launcher.output import Output
from gangkeeper.launcher.progress import Progress, age
from gangkeeper.launcher.ranks import Ranks

_KILLED = 128 + signal.SIGKILL
_PROBE_CHECK_SECONDS = 10


class Attempt:
    def __init__(self, number: int, command: list[str], variables: dict[str, str]) -> None:
        self.number = number
        self._slots = os.path.join(variables[layout.SHARED_DIR], f"attempt-{number}")
        os.makedirs(self._slots, exist_ok=True)
        os.chmod(self._slots, 0o777)  # The command may switch to another user.
        self._ranks = Ranks(self._slots)
        self._progress = Progress(self._ranks, time.monotonic())
        self._meter = usage.Meter()
        self._earlier_memory_kills = usage.out_of_memory_kills()
        self._collection: evidence.Collection | None = None
        self._last_lines: list[str] = []
        self._interrupted = False
        self._library = environment.library(variables)
        self._probe_is_shut_out = False
        self._probe_checked_at = time.monotonic() - _PROBE_CHECK_SECONDS + 1
        self.output = Output()
        variables = environment.with_probe(variables, self._slots)
        self.family = Family(command, variables, self._slots, self.output)

    @property
    def own_exit_code(self) -> int | None:
        """The command's exit code, unless it came after we had asked it to stop."""
        return None if self._interrupted else self.family.exit_code

    @property
    def is_collecting(self) -> bool:
        return self._collection is not None and self._collection.stacks is None

    def collect_evidence(self, name: str | None, now: float) -> None:
        """Once for each name. It is reported for as long as the operator goes on asking."""
        if name is None:
            self._collection = None
        elif self._collection is None or self._collection.name != name:
            self._ranks.refresh(now)
            self._collection = evidence.Collection(name, self._ranks.true, self._slots, now)
        elif self.is_collecting:
            self._collection.poll(now)

    def stop(self, grace_seconds: float, signum: signal.Signals = signal.SIGTERM) -> None:
        if not self.family.is_stopping:
            self.family.reap()
            self._interrupted = self.family.exit_code is None
            self._ranks.note_stop(time.monotonic())
        self.family.stop(grace_seconds, signum)

    def discard(self) -> None:
        shutil.rmtree(self._slots, ignore_errors=True)

    def observe(self, desired: dict[str, Any], now: float) -> dict[str, Any]:
        self._ranks.refresh(now)
        lines, unfinished = self.output.take()
        self._progress.configure(desired.get("progress", {}))
        self._progress.read_log(lines, unfinished, now)
        # What our own SIGTERM makes the program say would push out what it said before.
        if not self._interrupted:
            self._last_lines = [*self._progress.last_lines, *unfinished]
        if not self.family.is_gone:
            waiting = {rank.pid for rank in self._ranks.probed if rank.is_waiting(now)}
            self._meter.update(now, self._progress.advanced_at, waiting, desired["periodSeconds"])
        progress = self._progress.report(now)
        if self._lacks_probe(now):
            progress["off"]["probe"] = "the command replaces PYTHONPATH; add to it instead"
        return {
            "attempt": self.number,
            "exitCode": self.own_exit_code,
            "failure": self._failure(now),
            "usage": self._meter.report(now),
            "evidence": self._evidence(),
            **progress,
        }

    def _lacks_probe(self, now: float) -> bool:
        if self._ranks.probed:
            return False
        if now - self._probe_checked_at >= _PROBE_CHECK_SECONDS and not self.family.is_gone:
            self._probe_checked_at = now
            self._probe_is_shut_out = environment.shuts_probe_out(self._library)
        return self._probe_is_shut_out

    def _evidence(self) -> dict[str, Any] | None:
        if self._collection is None or self._collection.stacks is None:
            return None
        logs = evidence.last_lines(self._last_lines)
        return {"name": self._collection.name, "stacks": self._collection.stacks, "logs": logs}

    def _failure(self, now: float) -> dict[str, Any] | None:
        failure: dict[str, Any]
        if rank := self._ranks.first_failed():
            # Before the first step it may be a trial run, whose failure the script expects.
            trains = rank.facts.get("member") is True and self._progress.stepped_at > 0
            failure = {
                "exitCode": rank.exit_code,
                "rank": rank.number,
                "age": age(now, rank.ended_at),
                "peerFailed": bool(rank.cells[slot.PEER_FAILED]),
                "decisive": trains and rank.has_finished_failing(now),
            }
        elif self.own_exit_code:
            failure = {"exitCode": self.own_exit_code, "age": age(now, self.family.exited_at)}
        else:
            return None
        if failure["exitCode"] == _KILLED:
            failure["outOfMemory"] = usage.out_of_memory_kills() > self._earlier_memory_kills
        return failure
