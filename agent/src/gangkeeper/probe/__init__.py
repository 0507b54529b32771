"""Watches a training program from inside, and never raises into it, blocks it or slows it.

This module is imported by every Python process of the trainer, so it imports almost nothing.
A framework is hooked only once the program imports it.
"""

from __future__ import annotations

import os

from gangkeeper import layout
from gangkeeper.probe import children, imports

# The module that the program imports, and the function in `probe.pytorch` that hooks it.
_PYTORCH_HOOKS = {
    "torch.distributed.distributed_c10d": "hook_process_groups",
    "torch.optim.optimizer": "hook_optimizers",
}


def install() -> None:
    directory = os.environ.get(layout.SLOTS_DIR)
    if directory:
        children.record_exits(directory)
        imports.after_import(_PYTORCH_HOOKS, _hook_pytorch)


def _hook_pytorch(hook: str, module: object) -> None:
    from gangkeeper.probe import pytorch, rank

    try:
        getattr(pytorch, hook)(module)
    except Exception as error:
        rank.switch_off(hook, error)
