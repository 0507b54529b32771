"""Records exits that a parent would hide: torchrun turns every code into 1, a script into 0."""

from __future__ import annotations

import atexit
import os
import sys

from gangkeeper import layout


def record_exits(directory: str) -> None:
    os.waitpid = _RecordingWaitpid(directory)
    atexit.register(_after_the_programs_handlers)
    atexit.register(_record_last_exit, directory)


def is_under_shell() -> bool:
    """Whether the parent is neither the launcher nor Python, which both record exits."""
    parent = os.getppid()
    if str(parent) == os.environ.get(layout.LAUNCHER_PID):
        return False
    try:
        return "python" not in os.path.basename(os.readlink(f"/proc/{parent}/exe"))
    except OSError:
        return False


def _after_the_programs_handlers() -> None:
    if rank := sys.modules.get("gangkeeper.probe.rank"):
        rank.leave()


def _record_last_exit(directory: str) -> None:
    """For a program that dies before it is a rank, say of an ImportError or a bad flag.

    A tool's exit code is often an answer, so only that of a program with a framework is kept.
    """
    try:
        if not is_under_shell():
            return
        path = f"{directory}/{layout.LAST_EXIT_PREFIX}{os.environ[layout.COPY]}"
        has_raised = isinstance(getattr(sys, "last_value", None), Exception)
        if not has_raised and not {"torch", "jax"} & sys.modules.keys():
            os.unlink(path)
            return
        from gangkeeper import slot
        from gangkeeper.probe import exits

        writer = slot.Writer(path)
        writer.cells[slot.EXIT_CODE_PLUS_ONE] = 2 if has_raised else 0
        exits.record_status(path)
    except Exception:
        pass


class _RecordingWaitpid:
    """An object, since `subprocess` keeps `os.waitpid` on a class, where a function would bind."""

    def __init__(self, directory: str) -> None:
        self.__name__ = "waitpid"
        self._directory = directory
        self._waitpid = os.waitpid

    def __call__(self, pid: int, options: int, /) -> tuple[int, int]:
        child, status = self._waitpid(pid, options)
        try:
            if child and os.path.exists(f"{self._directory}/{child}"):
                from gangkeeper import slot

                slot.record_exit(self._directory, child, status)
                os.kill(int(os.environ[layout.LAUNCHER_PID]), slot.WAKE_SIGNAL)
        except Exception:
            pass
        return child, status
