"""Learns how long the job's healthy waits are, so that limits left at their defaults can rise."""

import math
from collections.abc import Sequence

from gangkeeper_operator.api.base import seconds_of, timestamp
from gangkeeper_operator.api.limits import HEADROOM
from gangkeeper_operator.gang.clocks import Clock
from gangkeeper_operator.gang.signs import Signs
from gangkeeper_operator.gang.turn import Turn


def learn(turn: Turn, signs: Signs, clocks: Sequence[Clock]) -> None:
    """A wait counts as healthy only once a step has followed it."""
    if signs.stepped_at and "startupSeconds" not in turn.status.longest_gaps:
        # From now on a first step is owed. No clock may have timed what came before this one.
        launched_at = seconds_of(turn.status.launch_time or timestamp(turn.now))
        took = signs.stepped_at - launched_at
        _record(
            turn, "startupSeconds", took if HEADROOM * took > turn.limits.startup_seconds else 0
        )
    progressed_at = signs.stepped_at or (signs.advanced_at if signs.is_under_way else 0)
    for setting, (seconds, seen_at) in list(turn.peaks.items()):
        if progressed_at > seen_at:
            _record(turn, setting, seconds)
            del turn.peaks[setting]
    # A known log format is believed only after a few gaps, which no clock has timed.
    logged_gap = max((host.run.step_gap for host in signs.hosts if host.run), default=0)
    if HEADROOM * logged_gap > turn.limits.progress_seconds:
        _record(turn, "progressSeconds", logged_gap)

    for clock in clocks:
        if clock.setting is None or HEADROOM * clock.elapsed <= clock.limit:
            continue
        if clock.elapsed >= clock.limit or turn.hold_until:
            # A fault that was only reported, or a pause in a debugger, teaches nothing.
            turn.peaks.pop(clock.setting, None)
        elif clock.elapsed > turn.peaks.get(clock.setting, (0, 0))[0]:
            turn.peaks[clock.setting] = (clock.elapsed, signs.as_of)


def _record(turn: Turn, setting: str, seconds: float) -> None:
    gaps = turn.status.longest_gaps
    if math.ceil(seconds) > gaps.get(setting, -1):
        turn.status.longest_gaps = {**gaps, setting: math.ceil(seconds)}
