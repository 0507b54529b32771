"""Processes that can be recognised later, by another run, although pids are reused."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str | None

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, _birth(pid))

    def is_alive(self) -> bool:
        return self.birth is not None and _birth(self.pid) == self.birth

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            if self.is_alive():
                os.kill(self.pid, signal.SIGKILL)


def program_name(pid: int) -> str | None:
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except (FileNotFoundError, ProcessLookupError):
        return None


def _birth(pid: int) -> str | None:
    """The boot and the clock tick at which a process began; None once it has exited."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = stat.rpartition(")")[2].split()
    state, start_tick = fields[0], fields[19]
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None if state == "Z" else f"{boot}/{start_tick}"
