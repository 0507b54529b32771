"""Watches a training program from inside, and never raises into it, blocks it or slows it.

This module is imported by every Python process of the trainer, so it imports almost nothing.
A framework is hooked only once the program imports it.
"""

from __future__ import annotations

import os

from gangkeeper import layout
from gangkeeper.probe import children, imports

# For each module, the signal that it gives and the package that always imports it.
PYTORCH_SIGNALS = {
    "torch.distributed.distributed_c10d": ("collectives", "torch.distributed.rendezvous"),
    "torch.optim.optimizer": ("optimizer steps", "torch"),
    "torch.cuda.graphs": ("graph replays", "torch"),
    "torch.serialization": ("saves and loads", "torch"),
    "torch.utils.file_baton": ("build locks", "torch.utils.cpp_extension"),
    "torch._dynamo.callback": ("compiles", "torch._dynamo"),
    "torch.distributed.checkpoint.logger": ("sharded checkpoints", "torch.distributed.checkpoint"),
}


def install() -> None:
    directory = os.environ.get(layout.SLOTS_DIR)
    if directory:
        children.record_exits(directory)
        if layout.IMPORTS_FILE in os.environ:
            from gangkeeper.probe import heavy

            heavy.list_imports()
        imports.after_import(PYTORCH_SIGNALS, _hook_pytorch)


def _hook_pytorch(name: str, module: object) -> None:
    from gangkeeper.probe import pytorch

    pytorch.hook(PYTORCH_SIGNALS[name][0], module)
