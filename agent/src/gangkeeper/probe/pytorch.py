"""PyTorch's hooks. Each takes the module that the program has just imported.

Several of these are private to torch. One that is missing or has changed switches its signal off.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import os
import socket
import sys
import time

from gangkeeper import layout, probe, slot
from gangkeeper.probe import collectives, imports, rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LISTENER_SECONDS = 2

_tried: set[str] = set()


def hook(signal: str, module: Any) -> None:
    _tried.add(signal)
    rank.samplers.setdefault("hooks", _note_missing_modules)
    try:
        _HOOKS[signal](module)
    except Exception as error:
        rank.switch_off(signal, f"{type(error).__name__}: {error}")


def _note_missing_modules(_: rank.Rank) -> None:
    for name, (signal, package) in probe.PYTORCH_SIGNALS.items():
        spec = getattr(sys.modules.get(package), "__spec__", None)
        if signal not in _tried and spec and not getattr(spec, "_initializing", False):
            _tried.add(signal)
            rank.switch_off(signal, f"this PyTorch has no {name}")


def _before(owner: Any, name: str, action: Callable[..., object]) -> None:
    """Makes `owner.name` call `action` first, with the same arguments."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            action(*args, **kwargs)
        return function(*args, **kwargs)

    setattr(owner, name, watched)


def _as_phase(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with rank.phase(name):
            return function(*args, **kwargs)

    return watched


def _hook_collectives(c10d: Any) -> None:
    def set_default_timeout() -> None:
        """No variable sets this. A `timeout=` in the program still wins."""
        if seconds := os.environ.get(layout.COLLECTIVE_TIMEOUT):
            c10d.default_pg_timeout = datetime.timedelta(seconds=float(seconds))
            if getattr(c10d, "default_pg_nccl_timeout", None) is not None:
                c10d.default_pg_nccl_timeout = c10d.default_pg_timeout

    def join(*args: Any, **kwargs: Any) -> None:
        timeout = next((a for a in (*args, *kwargs.values()) if hasattr(a, "total_seconds")), None)
        rank.claim(member=True, timeout=(timeout and timeout.total_seconds()) or None)
        method = kwargs.get("init_method", args[1] if len(args) > 1 else None)
        if method in (None, "env://") and kwargs.get("store") is None:
            _await_listener(kwargs.get("rank", os.environ["RANK"]))

    set_default_timeout()
    imports.on_unpark.append(set_default_timeout)
    _before(c10d, "init_process_group", join)
    rank.samplers["collectives"] = collectives.Sampler(c10d)


def _await_listener(own_rank: object) -> None:
    """A rank that finds rank 0 not listening yet would sleep for a second or more."""
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    deadline = time.monotonic() + _LISTENER_SECONDS
    while str(own_rank) != "0" and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError):
            socket.create_connection(address, _LISTENER_SECONDS).close()
            return
        time.sleep(0.01)


class _CompiledStep:
    """A plain class, since torch.compile can trace a store to nothing fancier."""

    optimizer: Any = None


def _hook_optimizer_steps(optimizers: Any) -> None:
    torch = sys.modules["torch"]
    compiled = _CompiledStep()
    is_being_traced: Any = bool

    def after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
        # Under torch.compile, a counter would recompile on every step and a call would break
        # the graph. A bare store does neither; the sampler picks it up.
        if is_being_traced():
            compiled.optimizer = optimizer
        else:
            _record_step(optimizer)

    def record_compiled_step(_: rank.Rank) -> None:
        optimizer, compiled.optimizer = compiled.optimizer, None
        if optimizer is not None:
            _record_step(optimizer)

    def expect_steps(*_: Any, **__: Any) -> None:
        nonlocal is_being_traced
        # Looked up this late because `import torch` has not finished when the hook is set.
        is_being_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
        if not is_being_traced():
            rank.claim(optimizer=True)

    optimizers.register_optimizer_step_post_hook(after_step)
    _before(optimizers.Optimizer, "__init__", expect_steps)
    rank.samplers["optimizer steps"] = record_compiled_step


def _record_step(optimizer: Any) -> None:
    this = rank.claim()
    if this is None or (not this.cells[slot.STEPS] and (_is_dummy_step() or _is_lazy(optimizer))):
        return
    # Adam and its kin keep the step number, through checkpoints too. Reading it from an
    # accelerator would wait for the device.
    try:
        counter = next(iter(optimizer.state.values()))["step"]
        number = counter if isinstance(counter, int) else counter.is_cpu and counter.item()
        this.step(number)
    except Exception:
        this.step()


def _is_lazy(optimizer: Any) -> bool:
    """On XLA a step is only traced. The first two are compiled at the syncs that follow them."""
    with contextlib.suppress(Exception):
        if optimizer.param_groups[0]["params"][0].device.type == "xla" and "XLA steps" in _tried:
            _Syncs.count *= _Syncs.traced > 0  # Those of setting up don't count.
            _Syncs.traced += 1
            return _Syncs.traced <= 2
    return False


class _Syncs:
    count = traced = 0


def _is_dummy_step() -> bool:
    """Loading a distributed checkpoint takes one, only to create the optimizer's state."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_init_optim_state":
        frame = frame.f_back
    return frame is not None


def _hook_graph_replays(graphs: Any) -> None:
    """A step that was captured in a CUDA graph calls no optimizer when it is replayed."""

    def replay(*_: Any, **__: Any) -> None:
        this = rank.current()
        if this is not None and this.facts.get("optimizer"):
            this.step()

    _before(graphs.CUDAGraph, "replay", replay)


def _hook_xla_steps(xla: Any) -> None:
    steps_seen = 0.0

    def sync(*_: Any, **__: Any) -> None:
        nonlocal steps_seen
        _Syncs.count += 1
        # Setting up takes one or two, before a first compile that may be long.
        if _Syncs.count > 2 and (this := rank.claim()) is not None:
            if this.cells[slot.STEPS] == steps_seen:  # Else an optimizer has counted it.
                this.step()
            steps_seen = this.cells[slot.STEPS]

    _before(xla, "sync", sync)


def _hook_saves_and_loads(serialization: Any) -> None:
    serialization.save = _as_phase("checkpoint save", serialization.save)
    serialization.load = _as_phase("checkpoint load", serialization.load)


def _hook_compiles(callbacks: Any) -> None:
    """Not by its callbacks, which `torch._dynamo.reset()` would remove."""
    handler = callbacks.CompilationCallbackHandler
    _before(handler, "run_end_callbacks", lambda *_: _on_rank(rank.Rank.close_phase, handler))
    _before(
        handler,
        "run_start_callbacks",
        lambda *_: _on_rank(rank.Rank.open_phase, handler, "compile"),
    )


def _on_rank(method: Callable[..., None], *args: object) -> None:
    if (this := rank.current()) is not None:
        method(this, *args)


def _hook_sharded_checkpoints(logger: Any) -> None:
    """Not by the log records, which a program may disable."""
    phases = {"save": "checkpoint save", "async_save": "checkpoint save", "load": "checkpoint load"}
    make_decorator = logger._dcp_method_logger

    @functools.wraps(make_decorator)
    def make_watching_decorator(*args: Any, **kwargs: Any) -> Any:
        def decorate(function: Any) -> Any:
            logged = make_decorator(*args, **kwargs)(function)
            name = phases.get(getattr(function, "__name__", ""))
            return _as_phase(name, logged) if name else logged

        return decorate

    logger._dcp_method_logger = make_watching_decorator


def _hook_build_locks(batons: Any) -> None:
    """An extension's build lock is a plain file. Left behind, it hangs every later attempt."""
    acquire = batons.FileBaton.try_acquire

    def note(baton: Any) -> str:
        return f"{os.environ[layout.SLOTS_DIR]}/{layout.LOCK_PREFIX}{os.getpid()}-{id(baton)}"

    @functools.wraps(acquire)
    def try_acquire(baton: Any) -> Any:
        if acquired := acquire(baton):
            with contextlib.suppress(Exception):
                os.symlink(os.path.abspath(baton.lock_file_path), note(baton))
        return acquired

    _before(batons.FileBaton, "release", lambda baton: os.unlink(note(baton)))
    batons.FileBaton.try_acquire = try_acquire


_HOOKS = {
    "XLA steps": _hook_xla_steps,
    "build locks": _hook_build_locks,
    "collectives": _hook_collectives,
    "optimizer steps": _hook_optimizer_steps,
    "graph replays": _hook_graph_replays,
    "saves and loads": _hook_saves_and_loads,
    "compiles": _hook_compiles,
    "sharded checkpoints": _hook_sharded_checkpoints,
}
