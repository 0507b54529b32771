"""Whether a pod is working: using CPU, disk, network or a GPU above a floor, or in disk I/O."""

from typing import NamedTuple

from gangkeeper_operator.api.protocol import Usage

# Per second. A hung gloo gang uses under 1% of a core and moves about 1 KB.
_BUSY_FLOOR, _BYTES_FLOOR = 0.05, 32_000.0


class Activity(NamedTuple):
    usage: Usage
    time: float
    worked_at: float
    # For each resource, use above its floor, in seconds' worth of the floor.
    excess: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)


def update(last: Activity | None, usage: Usage, time: float, stall_seconds: float) -> Activity:
    """A leaky bucket, so that a metrics thread's brief bursts do not hide a stall."""
    if last is None:
        return Activity(usage, time, worked_at=time)
    if time <= last.time:
        return last
    capacity, elapsed, old = min(30.0, stall_seconds / 10), time - last.time, last.usage
    cpu, disk, network, gpu = last.excess
    excess = (
        cpu + (usage.cpu_seconds - old.cpu_seconds) / _BUSY_FLOOR - elapsed,
        disk + (usage.disk_bytes - old.disk_bytes) / _BYTES_FLOOR - elapsed,
        network + (usage.network_bytes - old.network_bytes) / _BYTES_FLOOR - elapsed,
        gpu + (usage.gpu_seconds - old.gpu_seconds) / _BUSY_FLOOR - elapsed,
    )
    worked_at = time if usage.uninterruptible or max(excess) > capacity else last.worked_at
    kept = [capacity if each > capacity else each if each > 0 else 0.0 for each in excess]
    return Activity(usage, time, worked_at, tuple(kept))
