"""PyTorch's hooks. Each takes the module that the program has just imported."""

from __future__ import annotations

import contextlib
import datetime
import functools
import os
import sys

from gangkeeper import layout
from gangkeeper.probe import collectives, rank

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def hook_process_groups(c10d: Any) -> None:
    _set_default_timeout(c10d)
    init_process_group = c10d.init_process_group

    @functools.wraps(init_process_group)
    def init_as_rank(*args: Any, **kwargs: Any) -> Any:
        rank.claim()
        return init_process_group(*args, **kwargs)

    c10d.init_process_group = init_as_rank
    rank.samplers["collectives"] = collectives.Sampler(c10d)


def _set_default_timeout(c10d: Any) -> None:
    """No variable sets this. A `timeout=` in the program still wins."""
    seconds = os.environ.get(layout.COLLECTIVE_TIMEOUT)
    if seconds:
        timeout = datetime.timedelta(seconds=float(seconds))
        c10d.default_pg_timeout = timeout
        if getattr(c10d, "default_pg_nccl_timeout", None) is not None:
            c10d.default_pg_nccl_timeout = timeout


class _CompiledStep:
    """A plain class, since torch.compile can trace a store to nothing fancier."""

    optimizer: Any = None


def hook_optimizers(optimizers: Any) -> None:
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

    init = optimizers.Optimizer.__init__

    @functools.wraps(init)
    def init_as_rank(*args: Any, **kwargs: Any) -> None:
        nonlocal is_being_traced
        # Looked up this late because `import torch` has not finished when the hook is set.
        is_being_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
        if not is_being_traced():
            rank.claim()
        init(*args, **kwargs)

    optimizers.register_optimizer_step_post_hook(after_step)
    optimizers.Optimizer.__init__ = init_as_rank
    rank.samplers["compiled steps"] = record_compiled_step


def _record_step(optimizer: Any) -> None:
    this = rank.claim()
    if this is None:
        return
    number = 0.0
    # Adam and its kin keep the step number, through checkpoints too. Reading it from an
    # accelerator would wait for the device.
    with contextlib.suppress(Exception):
        counter = next(iter(optimizer.state.values()))["step"]
        if isinstance(counter, int) or counter.is_cpu:
            number = float(counter)
    this.step(number)
