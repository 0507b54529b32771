"""Summarises the flight-recorder dumps that PyTorch writes when a collective times out."""

from __future__ import annotations

import contextlib
import glob
import os
from typing import Any, NoReturn

from gangkeeper import layout

_MAX_BYTES = 16 << 20
_MAX_RANKS, _ENTRIES_EACH = 16, 3


def clear(shared: str) -> None:
    for path in _dumps(shared):
        with contextlib.suppress(OSError):
            os.unlink(path)


def summarise(shared: str) -> list[str]:
    """For each rank, its first collectives that did not complete, or else its last ones."""
    lines = []
    for path in _dumps(shared)[:_MAX_RANKS]:
        rank = path.rpartition("-")[2]
        try:
            entries = _load(path)["entries"]
            unfinished = [e for e in entries if e["state"] != "completed" and not e.get("retired")]
            shown = unfinished[:_ENTRIES_EACH] or entries[-_ENTRIES_EACH:]
            lines += [f"rank {rank}: {_describe(each, bool(unfinished))}" for each in shown]
        except Exception as error:
            lines.append(f"rank {rank}: the dump can't be read: {error!r}")
    return lines


def _dumps(shared: str) -> list[str]:
    return sorted(glob.glob(f"{glob.escape(shared)}/{layout.RECORDER_PREFIX}*"))


def _describe(entry: dict[str, Any], is_unfinished: bool) -> str:
    return (
        f"{entry['profiling_name']} {entry.get('collective_seq_id')} of {entry.get('input_sizes')} "
        f"in group {entry['process_group'][0]} {'did not finish' if is_unfinished else 'is over'}"
    )


def _load(path: str) -> Any:
    import pickle  # Rarely needed, and it costs memory.

    class PlainData(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> NoReturn:
            raise pickle.UnpicklingError("it holds more than plain data")

    if os.path.getsize(path) > _MAX_BYTES:
        raise ValueError("it is too large")
    with open(path, "rb") as file:
        return PlainData(file).load()
