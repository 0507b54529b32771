"""One attempt on this host, and what there is to report about it."""

from __future__ import annotations

import os
import shutil
import signal
import time
from typing import Any

from gangkeeper import layout, slot
from gangkeeper.launcher import environment, ranks, usage
from gangkeeper.launcher.family import Family

_USAGE_SAMPLE_SECONDS = 0.9


class Attempt:
    def __init__(self, number: int, command: list[str], variables: dict[str, str]) -> None:
        self.number = number
        self._slots = os.path.join(variables[layout.SHARED_DIR], f"attempt-{number}")
        os.makedirs(self._slots, exist_ok=True)
        os.chmod(self._slots, 0o777)  # The command may switch to another user.
        self._ranks = ranks.Ranks(self._slots)
        self._meter = usage.Meter()
        self._metered_at = 0.0
        self._interrupted = False
        self._launched_at = time.monotonic()
        self.family = Family(command, environment.with_probe(variables, self._slots), self._slots)

    @property
    def own_exit_code(self) -> int | None:
        """The command's exit code, unless it came after we had asked it to stop."""
        return None if self._interrupted else self.family.exit_code

    def stop(self, grace_seconds: float, signum: signal.Signals = signal.SIGTERM) -> None:
        if not self.family.is_stopping:
            self.family.reap()
            self._interrupted = self.family.exit_code is None
            self._ranks.note_stop()
        self.family.stop(grace_seconds, signum)

    def discard(self) -> None:
        shutil.rmtree(self._slots, ignore_errors=True)

    def observe(self, now: float) -> dict[str, Any]:
        self._ranks.refresh()
        stepped_at = self._ranks.latest(slot.STEPPED_AT)
        advanced_at = max(stepped_at, self._ranks.latest(slot.ADVANCED_AT), self._launched_at)
        self._meter_while_quiet(now, advanced_at)
        alive = [rank for rank in self._ranks.all if rank.alive][: ranks.MAX_REPORTED_RANKS]
        steps = int(self._ranks.latest(slot.STEPS))
        return {
            "attempt": self.number,
            "exitCode": self.own_exit_code,
            "failure": self._failure(now),
            "step": int(self._ranks.latest(slot.STEP_NUMBER)) or steps or None,
            "stepAge": _age(now, stepped_at) if steps else None,
            "advanceAge": _age(now, advanced_at),
            "usage": self._meter.report(),
            "ranks": [{"rank": rank.number, "waiting": rank.is_waiting(now)} for rank in alive],
        }

    def _meter_while_quiet(self, now: float, advanced_at: float) -> None:
        """Walking /proc is the launcher's main cost, and tells nothing while the job advances."""
        if advanced_at > self._metered_at and now - advanced_at < _USAGE_SAMPLE_SECONDS:
            self._meter.pause()
        elif now - self._metered_at >= _USAGE_SAMPLE_SECONDS and not self.family.is_gone:
            self._meter.sample({rank.pid for rank in self._ranks.all if rank.is_waiting(now)})
            self._metered_at = now

    def _failure(self, now: float) -> dict[str, Any] | None:
        rank = self._ranks.first_failed()
        if rank is not None:
            return {
                "exitCode": rank.exit_code,
                "rank": rank.number,
                "age": _age(now, rank.cells[slot.ENDED_AT]),
                "peerFailed": bool(rank.cells[slot.PEER_FAILED]),
            }
        if self.own_exit_code:
            return {"exitCode": self.own_exit_code, "age": _age(now, self.family.exited_at)}
        return None


def _age(now: float, then: float) -> float:
    """Hosts' clocks differ, so times travel as ages."""
    return round(max(0.0, now - then), 3)
