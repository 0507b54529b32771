"""This process as a rank.

A process becomes one when it joins a process group or makes an optimizer. Inheriting RANK is not
enough: data loaders and other forked helpers do that too.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import sys
import threading
import time

from gangkeeper import layout, slot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SAMPLE_SECONDS = 0.25
_PEER_FAILURE = re.compile(
    r"Connection (closed|reset) by (remote )?peer|gloo/transport|NCCL communicator was aborted"
    r"|remote process exited|Timed out waiting \d+ms|Failed to recv, got 0 bytes"
)

# By name, functions that a background thread calls for what the program does not announce.
samplers: dict[str, Callable[[Rank], None]] = {}
_switched_off: dict[str, str] = {}
_directory = os.environ.get(layout.SLOTS_DIR)
_current: Rank | None = None
_claiming = threading.Lock()


class Rank:
    def __init__(self, directory: str) -> None:
        self._writer = slot.Writer(directory)
        self.cells = self._writer.cells
        number = os.environ.get("RANK", "")
        self.facts: dict[str, Any] = {"rank": int(number) if number.isdigit() else None}
        self._published: dict[str, Any] = {}
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, name="gangkeeper", daemon=True)
        self._thread.start()

    def step(self, number: float) -> None:
        cells = self.cells
        cells[slot.STEPPED_AT] = time.monotonic()
        cells[slot.STEP_NUMBER] = number
        cells[slot.STEPS] += 1

    def end(self) -> None:
        error = getattr(sys, "last_value", None)
        if error is not None:
            self.cells[slot.PEER_FAILED] = bool(_PEER_FAILURE.search(str(error)))
            self.cells[slot.EXIT_CODE_PLUS_ONE] = 1 + 1
        self.cells[slot.ENDED_AT] = time.monotonic()
        # A daemon thread that is inside C++ when the interpreter ends aborts the process.
        self._ending.set()
        self._thread.join(timeout=1)

    def _keep_sampling(self) -> None:
        self._sample()
        while not self._ending.wait(SAMPLE_SECONDS):
            self._sample()
        self._sample()

    def _sample(self) -> None:
        for name, sampler in list(samplers.items()):
            try:
                sampler(self)
            except Exception as error:
                samplers.pop(name, None)
                switch_off(name, error)
        document = {**self.facts, "off": dict(_switched_off)}
        if document != self._published:
            self._writer.publish(document)
            self._published = document
        self.cells[slot.SAMPLED_AT] = time.monotonic()


def claim() -> Rank | None:
    """This process's rank, made on first use. None outside a TrainingJob."""
    global _current, _directory
    if _current is None and _directory and _claiming.acquire(blocking=False):
        try:
            _current = Rank(_directory)
            atexit.register(_end)
        except Exception:
            _directory = None
        finally:
            _claiming.release()
    return _current


def switch_off(signal: str, error: Exception) -> None:
    """Notes that a signal is missing, for the job's Instrumented condition."""
    _switched_off[signal] = f"{type(error).__name__}: {error}"[:200]


def _end() -> None:
    if _current is not None:
        with contextlib.suppress(Exception):
            _current.end()


def _forget_parent() -> None:
    global _current, _claiming
    _current, _claiming = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parent)
