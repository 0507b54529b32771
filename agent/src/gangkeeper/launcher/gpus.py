"""GPU use, through NVML. Only the trainer's container is given the devices and the library."""

from __future__ import annotations

import ctypes
import threading
import time

_LIBRARIES = ("libnvidia-ml.so.1", "/usr/local/nvidia/lib64/libnvidia-ml.so.1")
_FRESH_SECONDS = 90  # It is read once a heartbeat, and they may be a minute apart.


class Gpus:
    """Asks in a thread, since a call to a wedged GPU may never return."""

    def __init__(self) -> None:
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None
        self._latest = (0.0, 0.0, 0.0)

    def use(self) -> tuple[float, float]:
        """The busiest GPU's shares of time running kernels and moving memory, as last read."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()
        self._wanted.set()
        read_at, kernels, memory = self._latest
        return (kernels, memory) if time.monotonic() - read_at < _FRESH_SECONDS else (0.0, 0.0)

    def _serve(self) -> None:
        nvml = _load()
        count = ctypes.c_uint(0)
        if nvml is None or nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
            return
        while self._wanted.wait():
            self._wanted.clear()
            rates = [_rates(nvml, index) for index in range(count.value)] or [(0, 0)]
            kernels, memory = (max(column) / 100 for column in zip(*rates))
            self._latest = (time.monotonic(), kernels, memory)


def _load() -> ctypes.CDLL | None:
    for name in _LIBRARIES:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


def _rates(nvml: ctypes.CDLL, index: int) -> tuple[int, int]:
    device, rates = ctypes.c_void_p(), (ctypes.c_uint * 2)()
    if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)):
        return 0, 0
    return (0, 0) if nvml.nvmlDeviceGetUtilizationRates(device, rates) else (rates[0], rates[1])


gpus = Gpus()  # One thread and one NVML session serve every attempt.
