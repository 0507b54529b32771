"""Where the program's main thread is, as seen from the sampler's thread."""

from __future__ import annotations

import dis
import functools
import gc
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

_C10D_FILES = ("torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py")
_FOLDERS_THAT_MAY_WAIT = ("torch/distributed/", "torch/autograd/", "torch/nn/parallel/")


def innermost() -> FrameType | None:
    # A collection inside this call can deadlock some releases of Python 3.11.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames().get(threading.main_thread().ident or 0)
    finally:
        if collecting:
            gc.enable()


def is_in_c10d(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith(_C10D_FILES)


def may_hide_a_wait(frame: FrameType) -> bool:
    """DDP and FSDP wait for their collectives in C++, under frames such as `backward`."""
    return any(folder in frame.f_code.co_filename for folder in _FOLDERS_THAT_MAY_WAIT)


def is_at_wait(frame: FrameType) -> bool:
    """A `.wait()` with no frame of its own is in C++, so it is a collective's, not an Event's."""
    return "wait" in frame.f_code.co_names and frame.f_lasti in _wait_offsets(frame.f_code)


@functools.lru_cache(maxsize=256)
def _wait_offsets(code: CodeType) -> frozenset[int]:
    """The bytes of code from each `.wait` to the end of the call that follows it."""
    offsets: set[int] = set()
    start, owner, called = None, None, False
    for instruction in dis.get_instructions(code):
        if called and start is not None:
            offsets.update(range(start, instruction.offset))
            start = None
        if instruction.argval == "wait" and "LOAD_" in instruction.opname and owner != "os":
            start = instruction.offset if instruction.opname != "LOAD_CONST" else start
        owner, called = instruction.argval, instruction.opname.startswith("CALL")
    return frozenset(offsets)
