"""Samples a rank's collective counters, and whether it is waiting for its peers."""

from __future__ import annotations

import gc
import json
import sys
import threading
import time

from gangkeeper import slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from gangkeeper.probe.rank import Rank

_GLOO_RECORDER, _NCCL_RECORDER = "_dump_fr_trace_json", "_dump_nccl_trace_json"
_BLOCKING_FILES = ("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py")
_FOLDERS_THAT_MAY_WAIT = ("torch/distributed/", "torch/autograd/", "torch/nn/parallel/")
_IDLE_CPU_SECONDS = 0.02


class Sampler:
    def __init__(self, c10d: Any) -> None:
        self._c10d = c10d
        self._sequences: dict[str, int] = {}
        self._completed = 0
        self._position: tuple[CodeType, int] | None = None
        self._cpu_seconds = 0.0

    def __call__(self, rank: Rank) -> None:
        rank.facts["waiting"] = self._sample(rank)

    def _sample(self, rank: Rank) -> bool:
        sequences = self._read_sequences()
        if sequences != self._sequences:
            self._sequences, self._position = sequences, None
            rank.cells[slot.ADVANCED_AT] = time.monotonic()
            if self._c10d.is_initialized():
                rank.facts["rank"] = self._c10d._world.default_pg.rank()
            return False
        # The rest is read only from a rank that has gone quiet: torch keeps it without a lock.
        gloo, nccl = _read_recorder(_GLOO_RECORDER), _read_recorder(_NCCL_RECORDER)
        completed = sum(done for _, done in gloo + nccl)
        if completed != self._completed:
            self._completed = completed
            rank.cells[slot.ADVANCED_AT] = time.monotonic()

        earlier, self._position = self._position, _main_thread_position()
        earlier_cpu, self._cpu_seconds = self._cpu_seconds, time.process_time()
        if self._position is None or self._position != earlier:
            return False  # It may have a collective open, but it runs code meanwhile.
        code = self._position[0]
        if code.co_filename.endswith(_BLOCKING_FILES) or _has_pending(nccl):
            return True
        # Gloo's collectives finish out of order, so its last completed one may stay behind for
        # good. But a rank that really waits for gloo sleeps, in a place that can wait.
        asleep = self._cpu_seconds - earlier_cpu < _IDLE_CPU_SECONDS
        in_torch = any(folder in code.co_filename for folder in _FOLDERS_THAT_MAY_WAIT)
        return _has_pending(gloo) and asleep and (in_torch or "wait" in code.co_names)

    def _read_sequences(self) -> dict[str, int]:
        sequences = {}
        for group, name in list(self._c10d._world.pg_names.items()):
            try:
                sequences[name] = group._get_sequence_number_for_group()
            except RuntimeError:
                continue  # Only gloo, NCCL and a few others count.
        return sequences


def _read_recorder(name: str) -> list[tuple[int, int]]:
    """The last enqueued and last completed collective of each group that has had one."""
    dump = getattr(sys.modules["torch"]._C._distributed_c10d, name, None)
    groups = json.loads(dump(False, False)).get("pg_status", {}) if dump else {}
    return [
        (int(status["last_enqueued_collective"]), max(0, int(status["last_completed_collective"])))
        for status in groups.values()
    ]


def _has_pending(counters: list[tuple[int, int]]) -> bool:
    return any(enqueued > completed for enqueued, completed in counters)


def _main_thread_position() -> tuple[CodeType, int] | None:
    # A collection inside this call can deadlock some releases of Python 3.11.
    collecting = gc.isenabled()
    gc.disable()
    try:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
    finally:
        if collecting:
            gc.enable()
    return None if frame is None else (frame.f_code, frame.f_lasti)
