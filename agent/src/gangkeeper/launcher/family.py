"""One run of the command, with every process that descends from it."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Sequence

from gangkeeper import procfs, slot


class Family:
    """It begins as one process, or one for each rank. Parked interpreters are no part of it."""

    def __init__(
        self,
        processes: Sequence[subprocess.Popen[bytes]],
        slots: str,
        parked: Callable[[], Collection[int]],
    ) -> None:
        # The first that is not 0, or 0 once all have succeeded.
        self.exit_code: int | None = None
        self.exited_at = 0.0
        self.failed_index: int | None = None
        self.is_gone = False
        self._running = {process.pid: (index, process) for index, process in enumerate(processes)}
        self._slots = slots
        self._parked = parked
        self._kill_at: float | None = None
        self._stopping_since = 0.0
        self._stop_signal = signal.SIGTERM
        self._told_to_stop: set[int] = set()

    @property
    def has_ended(self) -> bool:
        """The command has, though it may have left processes behind."""
        return not self._running

    @property
    def is_stopping(self) -> bool:
        return self._kill_at is not None

    def send_signal(self, signum: int) -> None:
        for pid in self._running:
            procfs.send_signal(pid, signum)

    def stop(self, grace_seconds: float, signum: signal.Signals = signal.SIGTERM) -> None:
        """Starts to end every process. The latest grace period counts, from the first call."""
        if self._kill_at is None:
            self._stopping_since, self._stop_signal = time.monotonic(), signum
        self._kill_at = self._stopping_since + grace_seconds

    def note_exit(self, code: int, index: int | None = None) -> None:
        if self.exit_code is None and (code or self.has_ended):
            self.exit_code, self.exited_at, self.failed_index = code, time.monotonic(), index

    def reap(self) -> None:
        while not self.is_gone:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self.is_gone = True  # A subreaper without children has no descendants.
                return
            if pid == 0:
                if self.has_ended and self._parked():
                    self.is_gone = not self._members()
                return
            if pid in self._running:
                index, process = self._running.pop(pid)
                process.returncode = slot.exit_code(status)
                self.note_exit(process.returncode, index)
            slot.record_exit(self._slots, pid, status)

    def press_stop(self) -> None:
        """Call repeatedly after `stop`, until the family is gone."""
        if self._kill_at is None or self.is_gone:
            return
        overdue = time.monotonic() >= self._kill_at
        for member in self._members():
            if overdue:
                procfs.send_signal(member.pid, signal.SIGKILL)
                continue
            # Only children are asked. torchrun tells its own workers, and a trainer needs its
            # data loaders for a last checkpoint. Orphans become children, and are asked then.
            if member.parent == os.getpid() and member.pid not in self._told_to_stop:
                self._told_to_stop.add(member.pid)
                procfs.send_signal(member.pid, self._stop_signal)
            if member.state == "T":
                procfs.send_signal(member.pid, signal.SIGCONT)

    def _members(self) -> list[procfs.Process]:
        return procfs.descendants(os.getpid(), sparing=self._parked())
