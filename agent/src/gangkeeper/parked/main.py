"""Imports, says that it is ready, and runs the program once the launcher sends its command."""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import json
import os
import runpy
import sys
import types

from gangkeeper.parked import preload
from gangkeeper.probe import imports


def main() -> None:
    channel, mode, target = int(sys.argv[1]), sys.argv[2], sys.argv[3]
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.getcwd() if mode == "-m" else os.path.dirname(os.path.realpath(target))
    _schedule_as(os.SCHED_BATCH)
    set_by_imports = preload.run(channel)
    message = b""
    with contextlib.suppress(OSError):
        os.write(channel, b"ready")
    with contextlib.suppress(OSError), open(channel, "rb") as launcher:
        message = launcher.readline()
    if not message:
        os._exit(0)  # The launcher is gone.
    _schedule_as(os.SCHED_OTHER)

    order = json.loads(message)
    os.environ.clear()
    os.environ.update({**order["variables"], **set_by_imports})
    for hook in imports.on_unpark:
        hook()
    sys.argv[:] = [mode if mode == "-m" else target, *order["arguments"]]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = order["command"]
    _run_as_main(mode, target)


def _run_as_main(mode: str, target: str) -> None:
    """As the interpreter would. `runpy.run_path` takes `__main__` away again before the exit."""
    usual = vars(sys.modules["__main__"])  # Which names a script starts with varies by version.
    program = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(program).update(__builtins__=builtins)
    if "__annotations__" in usual:
        program.__annotations__ = {}
    if mode == "-m":
        runpy._run_module_as_main(target)  # type: ignore[attr-defined]
        return
    path = os.path.join(os.getcwd(), target)
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(program).update(__file__=path, __loader__=loader)
    if "__cached__" in usual:
        vars(program)["__cached__"] = None
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(program))


def _schedule_as(policy: int) -> None:
    """Not by niceness, which an unprivileged process could never take back."""
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):
            os.sched_setscheduler(int(thread), policy, os.sched_param(0))
