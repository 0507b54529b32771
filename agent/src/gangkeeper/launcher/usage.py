"""Counts what the whole pod uses, since another container may be uploading a checkpoint."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from gangkeeper import layout, procfs


class Meter:
    """Totals that only rise. They cover the stretches between consecutive samples."""

    def __init__(self) -> None:
        self._node_namespaces = os.environ.get(layout.NODE_NAMESPACES, "").split(",")
        self._totals = {"cpuSeconds": 0.0, "diskBytes": 0.0, "networkBytes": 0.0}
        self._previous: dict[tuple[str, int], float] | None = None
        self._in_uninterruptible_io = False

    def report(self) -> dict[str, Any]:
        totals = {name: round(total, 2) for name, total in self._totals.items()}
        return {**totals, "uninterruptible": self._in_uninterruptible_io}

    def pause(self) -> None:
        self._previous, self._in_uninterruptible_io = None, False

    def sample(self, waiting_pids: Collection[int]) -> None:
        """A rank that waits in a collective may spin, so its CPU time is left out."""
        readings = {("networkBytes", 0): self._network_bytes()}
        self._in_uninterruptible_io = False
        for process in self._pod_processes():
            readings["cpuSeconds", process.pid] = process.cpu_seconds
            readings["diskBytes", process.pid] = _io_bytes(process.pid)
            if process.state == "D" and process.pid not in waiting_pids:
                self._in_uninterruptible_io = True
        if self._previous is not None:
            for (name, pid), reading in readings.items():
                if name != "cpuSeconds" or pid not in waiting_pids:
                    self._totals[name] += max(0, reading - self._previous.get((name, pid), 0))
        self._previous = readings

    def _pod_processes(self) -> list[procfs.Process]:
        if "processes" in self._node_namespaces:
            return procfs.descendants(os.getpid())
        return [each for each in procfs.processes() if each.name != layout.PROCESS_NAME]

    def _network_bytes(self) -> float:
        if "network" in self._node_namespaces:
            return 0
        lines = procfs.read("self", "net/dev").splitlines()[2:]
        counters = (line.partition(b":")[2].split() for line in lines)
        return sum(int(fields[0]) + int(fields[8]) for fields in counters)


def _io_bytes(pid: int) -> int:
    words = procfs.read(pid, "io").split()
    counters = dict(zip(words[::2], map(int, words[1::2])))
    # Calls cover network file systems; the block counter covers mapped files.
    return sum(counters.get(name, 0) for name in (b"rchar:", b"wchar:", b"read_bytes:"))
