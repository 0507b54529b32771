"""Counts what the whole pod uses, since another container may be uploading a checkpoint."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any

from gangkeeper import layout, procfs
from gangkeeper.launcher import sockets
from gangkeeper.launcher.gpus import gpus

_QUIET_SECONDS = 0.75


class Meter:
    """Totals that only rise. They cover the stretches in which the host did not advance."""

    def __init__(self, parked: Callable[[], Collection[int]]) -> None:
        self._parked = parked
        self._node_namespaces = os.environ.get(layout.NODE_NAMESPACES, "").split(",")
        self._totals = dict.fromkeys(["cpuSeconds", "diskBytes", "networkBytes", "gpuSeconds"], 0.0)
        self._previous: dict[tuple[str, int], float] | None = None
        self._sampled_at = 0.0
        self._has_measured = False
        self._in_uninterruptible_io = False

    def report(self, now: float) -> dict[str, Any]:
        totals = {name: round(total, 2) for name, total in self._totals.items()}
        age = round(now - self._sampled_at, 3) if self._has_measured else None
        return {**totals, "uninterruptible": self._in_uninterruptible_io, "age": age}

    def update(
        self, now: float, advanced_at: float, waiting_pids: Collection[int], period: float
    ) -> None:
        """Walking /proc is the launcher's main cost, and tells nothing while the job advances."""
        if now - advanced_at < _QUIET_SECONDS:
            self._previous = None
            self._has_measured = self._in_uninterruptible_io = False
        elif now - self._sampled_at >= 0.9 * period or not self._has_measured:
            self._has_measured = self._previous is not None
            self._sample(now - self._sampled_at, waiting_pids)
            self._sampled_at = now

    def _sample(self, seconds: float, waiting_pids: Collection[int]) -> None:
        parked = self._parked()
        processes = [each for each in self._pod_processes() if each.pid not in parked]
        readings = self._network(processes)
        for process in processes:
            readings["cpuSeconds", process.pid] = process.cpu_seconds
            readings["diskBytes", process.pid] = _io_bytes(process.pid)
        self._in_uninterruptible_io = any(
            each.state == "D" and each.pid not in waiting_pids for each in processes
        )
        kernels, memory = gpus.use()
        if self._previous is not None:
            for (name, key), reading in readings.items():
                # A rank that waits in a collective may spin. So does its kernel, which keeps
                # the GPU fully busy, but unlike real work moves no memory.
                if name != "cpuSeconds" or key not in waiting_pids:
                    self._totals[name] += max(0, reading - self._previous.get((name, key), 0))
            self._totals["gpuSeconds"] += seconds * (memory if waiting_pids else kernels)
        self._previous = readings

    def _pod_processes(self) -> list[procfs.Process]:
        if "processes" in self._node_namespaces:
            return procfs.descendants(os.getpid())
        return [each for each in procfs.processes() if each.name != layout.PROCESS_NAME]

    def _network(self, processes: list[procfs.Process]) -> dict[tuple[str, int], float]:
        if "network" in self._node_namespaces:
            traffic = sockets.traffic(each.pid for each in processes)
            return {("networkBytes", inode): moved for inode, moved in traffic.items()}
        lines = procfs.read("self", "net/dev").splitlines()[2:]
        counters = (line.partition(b":")[2].split() for line in lines)
        return {("networkBytes", 0): sum(int(fields[0]) + int(fields[8]) for fields in counters)}


def _io_bytes(pid: int) -> int:
    counters = procfs.counters(procfs.read(pid, "io"))
    # Calls cover network file systems; the block counter covers mapped files.
    return sum(counters.get(name, 0) for name in (b"rchar:", b"wchar:", b"read_bytes:"))
