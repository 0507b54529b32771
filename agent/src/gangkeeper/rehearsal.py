"""The fault of `gangkeeper run --fault`, as a rank inflicts it on itself, at exactly its step.

The probe loads this only in a rehearsal. The hosts and the runner meet in a folder, where whoever
first makes the file `struck` has the one fault.
"""

from __future__ import annotations

import json
import os
import signal
import threading
import time
from typing import Any

from gangkeeper import layout, slot

PLAN, SAVED, STRUCK = "plan", "saved", "struck"
HANG_SIGNAL = 56  # For a program whose steps only its log shows, which the runner strikes.
# With no step given: once a checkpoint has had a few steps to be finished, or else after a while.
STEPS_AFTER_SAVE, SECONDS_WITHOUT_SAVE = 3, 30


def claim(folder: str, step: int) -> bool:
    draft = os.path.join(folder, f"{STRUCK}-{os.getpid()}")
    with open(draft, "w") as file:
        json.dump({"step": step, "time": time.monotonic()}, file)
    try:
        os.link(draft, os.path.join(folder, STRUCK))
    except FileExistsError:
        return False
    return True


def install() -> None:
    folder = os.environ[layout.REHEARSAL]
    if os.path.exists(os.path.join(folder, STRUCK)):
        return
    from gangkeeper.probe import rank

    with open(os.path.join(folder, PLAN)) as file:
        trap = _Trap(folder, json.load(file))
    record = rank.Rank.step

    def step(this: rank.Rank, optimizers_number: float = 0) -> None:
        record(this, optimizers_number)
        trap.after_step(this.cells)

    rank.Rank.step = step  # type: ignore[method-assign,assignment]
    if trap.is_here:
        signal.signal(HANG_SIGNAL, _hang)


class _Trap:
    def __init__(self, folder: str, plan: dict[str, Any]) -> None:
        self.is_here = os.environ.get("GANGKEEPER_HOST") == str(plan["host"])
        self._folder, self._kind, self._step = folder, plan["kind"], plan["step"]
        self._is_sprung = False

    def after_step(self, cells: Any) -> None:
        if self._is_sprung:
            return
        own = cells[slot.OWN_STEP_PLUS_ONE]
        number = int(own - 1 if own else cells[slot.OPTIMIZER_STEP] or cells[slot.STEPS])
        saved = os.path.join(self._folder, SAVED)
        if cells[slot.SAVED_AT] > cells[slot.FIRST_STEPPED_AT]:
            open(saved, "a").close()
        if self._step is None and os.path.exists(saved):
            self._step = number + STEPS_AFTER_SAVE
        is_due = self._step is not None and number >= self._step
        if is_due and self.is_here and threading.current_thread() is threading.main_thread():
            self._is_sprung = True
            if claim(self._folder, number):
                _strike(self._kind)


def _strike(kind: str) -> None:
    if kind == "hang":
        _hang()
    elif kind == "evict":
        os.kill(int(os.environ[layout.LAUNCHER_PID]), signal.SIGTERM)
    else:
        os.kill(os.getpid(), signal.SIGKILL if kind == "crash" else signal.SIGSTOP)


def _hang(*_: object) -> None:
    while True:
        time.sleep(3600)
