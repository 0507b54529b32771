"""The few Linux process controls that `os` lacks."""

from __future__ import annotations

import ctypes
import os

from gangkeeper import layout

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent ends."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def take_agent_name() -> None:
    _prctl(_PR_SET_NAME, layout.PROCESS_NAME.encode())


def hide_from_own_user() -> None:
    """Closes this process's memory and mounts to others that run as the same user."""
    _prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))


def signal_when_parent_dies(signum: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signum))


def _prctl(option: int, argument: object) -> None:
    if _libc.prctl(option, argument, 0, 0, 0) != 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
