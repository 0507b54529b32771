"""One run of the command, with every process that descends from it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time

from gangkeeper import procfs, slot
from gangkeeper.launcher.output import Output


class Family:
    def __init__(
        self, command: list[str], variables: dict[str, str], slots: str, output: Output
    ) -> None:
        self.exit_code: int | None = None
        self.exited_at = 0.0
        self.is_gone = False
        self._slots = slots
        self._kill_at: float | None = None
        self._stopping_since = 0.0
        self._stop_signal = signal.SIGTERM
        self._told_to_stop: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        try:
            # In a session of its own, a script's `kill 0` does not reach the launcher.
            self._process = subprocess.Popen(
                command,
                env=variables,
                stdout=output.stdout,
                stderr=output.stderr,
                start_new_session=True,
            )
        except OSError as error:
            print(f"gangkeeper: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
            self._exited(127 if isinstance(error, FileNotFoundError) else 126)
        output.close_our_ends()

    @property
    def is_stopping(self) -> bool:
        return self._kill_at is not None

    def send_signal(self, signum: int) -> None:
        if self._process is not None and self.exit_code is None:
            procfs.send_signal(self._process.pid, signum)

    def stop(self, grace_seconds: float, signum: signal.Signals = signal.SIGTERM) -> None:
        """Starts to end every process. The latest grace period counts, from the first call."""
        if self._kill_at is None:
            self._stopping_since, self._stop_signal = time.monotonic(), signum
        self._kill_at = self._stopping_since + grace_seconds

    def reap(self) -> None:
        while not self.is_gone:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self.is_gone = True  # A subreaper without children has no descendants.
                return
            if pid == 0:
                return
            if self._process is not None and pid == self._process.pid:
                self._process.returncode = slot.exit_code(status)
                self._exited(self._process.returncode)
            slot.record_exit(self._slots, pid, status)

    def press_stop(self) -> None:
        """Call repeatedly after `stop`, until the family is gone."""
        if self._kill_at is None or self.is_gone:
            return
        overdue = time.monotonic() >= self._kill_at
        for member in procfs.descendants(os.getpid()):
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

    def _exited(self, code: int) -> None:
        self.exit_code, self.exited_at = code, time.monotonic()
