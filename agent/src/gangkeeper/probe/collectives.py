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
    from typing import Any

    from gangkeeper.probe.rank import Rank

_BLOCKING_FILES = ("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py")
_RECORDERS = ("_dump_fr_trace_json", "_dump_nccl_trace_json")


class Sampler:
    def __init__(self, c10d: Any) -> None:
        self._c10d = c10d
        self._sequences: dict[str, int] = {}
        self._completed = 0
        self._position: tuple[str, int, int] | None = None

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
        counters = _read_recorders()
        completed = sum(done for _, done in counters)
        if completed != self._completed:
            self._completed = completed
            rank.cells[slot.ADVANCED_AT] = time.monotonic()
        earlier, self._position = self._position, _main_thread_position()
        if self._position is None or self._position != earlier:
            return False  # It may have a collective open, but it runs code meanwhile.
        pending = any(enqueued > done for enqueued, done in counters)
        return pending or self._position[0].endswith(_BLOCKING_FILES)

    def _read_sequences(self) -> dict[str, int]:
        sequences = {}
        for group, name in list(self._c10d._world.pg_names.items()):
            try:
                sequences[name] = group._get_sequence_number_for_group()
            except RuntimeError:
                continue  # Only gloo, NCCL and a few others count.
        return sequences


def _read_recorders() -> list[tuple[int, int]]:
    """The last enqueued and last completed collective of each group that has had one."""
    native = sys.modules["torch"]._C._distributed_c10d
    return [
        (int(status["last_enqueued_collective"]), max(0, int(status["last_completed_collective"])))
        for recorder in _RECORDERS
        if hasattr(native, recorder)
        for status in json.loads(getattr(native, recorder)(False, False))
        .get("pg_status", {})
        .values()
    ]


def _main_thread_position() -> tuple[str, int, int] | None:
    # A collection inside this call can deadlock some releases of Python 3.11.
    collecting = gc.isenabled()
    gc.disable()
    try:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
    finally:
        if collecting:
            gc.enable()
    return frame and (frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lasti)
