"""Whether a pod is working: using CPU, disk, network or a GPU above a floor, or in disk I/O."""

from dataclasses import dataclass

from gangkeeper_operator.api.protocol import Usage

# Per second. A hung gloo gang uses under 1% of a core and moves about 1 KB.
_FLOORS = {
    "cpu_seconds": 0.05,
    "disk_bytes": 32_000.0,
    "network_bytes": 32_000.0,
    "gpu_seconds": 0.05,
}


@dataclass(frozen=True, slots=True)
class Activity:
    usage: Usage
    time: float
    worked_at: float
    # For each resource, use above its floor, in seconds' worth of the floor.
    excess: tuple[float, ...] = (0.0,) * len(_FLOORS)


def update(last: Activity | None, usage: Usage, time: float, stall_seconds: float) -> Activity:
    """A leaky bucket, so that a metrics thread's brief bursts do not hide a stall."""
    if last is None:
        return Activity(usage, time, worked_at=time)
    if time <= last.time:
        return last
    capacity = min(30.0, stall_seconds / 10)
    excess = [
        before + (getattr(usage, name) - getattr(last.usage, name)) / floor - (time - last.time)
        for before, (name, floor) in zip(last.excess, _FLOORS.items(), strict=True)
    ]
    working = usage.uninterruptible or max(excess) > capacity
    return Activity(
        usage,
        time,
        worked_at=time if working else last.worked_at,
        excess=tuple(min(capacity, max(0.0, each)) for each in excess),
    )
