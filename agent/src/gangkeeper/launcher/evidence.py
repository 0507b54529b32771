"""Takes every rank's Python stacks, within a deadline."""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
from collections.abc import Iterable
from typing import Any

from gangkeeper import procfs, slot
from gangkeeper.launcher import recorder
from gangkeeper.launcher.rank import Rank

_DEADLINE_SECONDS = 1.0
_MAX_STACKS, _MAX_FRAMES, _MAX_LINE, _MAX_OTHER_THREADS = 16, 48, 300, 2000
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?+) in (.*)')
_OUR_THREAD = "in _keep_sampling"


class Collection:
    """A signal is answered at once, but can crash a rank whose other threads are running.

    So with `gently`, for a gang that is to run on, a rank's own sampler is asked if it still runs.
    """

    def __init__(
        self, name: str, ranks: Iterable[Rank], slots: str, now: float, *, gently: bool
    ) -> None:
        self.name = name
        self.stacks: list[dict[str, Any]] | None = None
        self.recorder: list[str] = []
        self._shared = os.path.dirname(slots)
        self._deadline = now + _DEADLINE_SECONDS
        self._files: list[tuple[Rank, str, int]] = []
        self._last_read: list[str] = []
        for rank in ranks:
            path = os.path.join(slots, f"{rank.pid}{slot.STACKS_SUFFIX}")
            # Without a handler, as after an exec, the signal would kill it.
            if rank.ended_at == math.inf and procfs.catches(rank.pid, slot.STACKS_SIGNAL):
                with contextlib.suppress(OSError):
                    self._files.append((rank, path, os.path.getsize(path)))
                    if gently and rank.is_sampled(now):
                        slot.ask_for_stacks(slots, rank.pid)
                    else:
                        procfs.send_signal(rank.pid, slot.STACKS_SIGNAL)
                    if rank.stopped_at:
                        procfs.send_signal(rank.pid, signal.SIGCONT)

    def poll(self, now: float) -> None:
        if self.stacks is not None:
            return
        texts = [_read_from(path, offset) for _, path, offset in self._files]
        answered = all(text or not rank.alive for (rank, _, _), text in zip(self._files, texts))
        if (answered and texts == self._last_read) or now > self._deadline:
            self.recorder = last_lines(recorder.summarise(self._shared))
            self.stacks = _group((rank, text) for (rank, _, _), text in zip(self._files, texts))
        self._last_read = texts


def last_lines(lines: Iterable[str]) -> list[str]:
    return [line.rstrip("\r\n")[:_MAX_LINE] for line in lines]


def _read_from(path: str, offset: int) -> str:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(1 << 20).decode(errors="replace")
    except OSError:
        return ""


def _group(dumps: Iterable[tuple[Rank, str]]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for rank, text in dumps:
        # faulthandler writes the newest thread first, so the main one comes last.
        *others, main = text.strip().split("\n\n")
        found = _FRAME.findall(main)[:_MAX_FRAMES]
        frames = [f"{path}:{line} {function}"[-_MAX_LINE:] for path, line, function in found]
        if frames:
            threads = "\n\n".join(each for each in others if _OUR_THREAD not in each)
            blank = {"ranks": [], "frames": frames, "otherThreads": threads[:_MAX_OTHER_THREADS]}
            groups.setdefault(tuple(frames), blank)["ranks"].append(rank.number)
    # If some must go, the rare ones say the most.
    return sorted(groups.values(), key=lambda group: len(group["ranks"]))[:_MAX_STACKS]
