"""Faults for which the only evidence is that a limit has passed."""

from collections.abc import Sequence

from gangkeeper_operator.gang import blame
from gangkeeper_operator.gang.clocks import Clock
from gangkeeper_operator.gang.faults import Fault
from gangkeeper_operator.gang.signs import Signs
from gangkeeper_operator.gang.turn import Turn


def expired(turn: Turn, signs: Signs, clocks: Sequence[Clock]) -> Fault | None:
    for clock in clocks:
        if clock.elapsed >= clock.limit:
            return _explain(turn, signs, clock)
        turn.expect_in(clock.limit - clock.elapsed)
    return None


def _explain(turn: Turn, signs: Signs, clock: Clock) -> Fault:
    symptom = f"after {clock.limit:g} s, {clock.symptom}"
    # While collectives still complete, who happens to wait for whom says nothing.
    is_still = signs.quiet_seconds >= min(clock.limit, turn.spec.heartbeat.silence_seconds) / 2
    found = blame.absentee(signs.hosts) if is_still else None
    if found and found.host:
        message = found.message if clock.reason == "Stalled" else f"{symptom}; {found.message}"
        return Fault(clock.reason, message, found.host, found.rank)
    suspects = clock.hosts or turn.hosts
    if len(suspects) == 1:
        return Fault(clock.reason, f"{symptom}; this is on {suspects[0].title}", suspects[0])
    findings = [symptom, found.message if found else None, blame.NOBODY]
    return Fault(clock.reason, "; ".join(filter(None, findings)))
