"""Which limits apply to a gang just now, and how far it is into each."""

from collections.abc import Sequence
from dataclasses import dataclass

from gangkeeper_operator.api.status import TimeoutReason
from gangkeeper_operator.gang.hosts import Host
from gangkeeper_operator.gang.signs import OpenPhase, Signs
from gangkeeper_operator.gang.turn import Turn

DEADLOCK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Clock:
    reason: TimeoutReason
    elapsed: float
    limit: float
    symptom: str
    setting: str | None = None  # The timeout that a healthy wait of this kind may raise.
    hosts: Sequence[Host] = ()  # Where it is happening, if it is not everywhere.


def running(turn: Turn, signs: Signs) -> list[Clock]:
    """In order of precedence."""
    shutting_down = len(signs.hosts) < len(turn.hosts) or bool(_rank_ends(signs))
    # One rank's phase covers the whole gang. At the start and at the end, which have limits of
    # their own, only a phase that was given a timeout does.
    if timed := [phase for phase in signs.phases if phase.timeout]:
        return [_phase(turn, signs, timed)]
    if shutting_down:
        return [_shutdown(turn, signs)]
    if not signs.is_under_way:
        return _startup(turn, signs)
    if signs.phases:
        return [_phase(turn, signs, signs.phases)]
    return _training(turn, signs)


def _training(turn: Turn, signs: Signs) -> list[Clock]:
    limits, idle = turn.limits, signs.idle_seconds
    clocks = []
    if signs.all_blocked and signs.rank_count >= signs.world_size:
        # The last rank may have been asleep until just now. We see it join a little late.
        blocked = turn.held_for("blocked") + 2 * turn.spec.heartbeat.period_seconds + 1
        limit = min(DEADLOCK_SECONDS, limits.stall_seconds)
        symptom = "every rank waits in a collective, and no data moves"
        clocks.append(Clock("Deadlocked", min(idle, blocked), limit, symptom))
    symptom = "nothing advances, and nobody is working"
    clocks.append(Clock("Stalled", idle, limits.stall_seconds, symptom, "stallSeconds"))
    if signs.stepped_at:
        elapsed, symptom = signs.since(signs.stepped_at, signs.excused_at), "there has been no step"
    elif signs.any_waiting:
        elapsed, symptom = signs.quiet_seconds, "no collective has completed"
    else:
        return clocks
    clocks.append(Clock("NoProgress", elapsed, limits.progress_seconds, symptom, "progressSeconds"))
    return clocks


def _phase(turn: Turn, signs: Signs, phases: Sequence[OpenPhase]) -> Clock:
    def clock(phase: OpenPhase) -> Clock:
        # A gang that steps is well, even with a background save open.
        elapsed = signs.since(phase.opened_at, signs.stepped_at)
        limit = phase.timeout or turn.limits.phase_seconds
        setting = None if phase.timeout else "phaseSeconds"
        return Clock("PhaseTimeout", elapsed, limit, f"{phase.name} is still open", setting, hosts)

    hosts = list({phase.host.index: phase.host for phase in phases}.values())
    return max(map(clock, phases), key=lambda each: each.elapsed / each.limit)


def _startup(turn: Turn, signs: Signs) -> list[Clock]:
    limit, symptom = turn.limits.startup_seconds, "there has been no first step"
    # A script may go on to an evaluation, which owes no step for the trainer's having had some.
    has_stepped_before = "startupSeconds" in turn.status.longest_gaps and not signs.is_later_program
    if signs.expects_steps or has_stepped_before:
        # A long download that has just ended must leave time for the rest.
        elapsed = signs.since(signs.excused_at)
        return [Clock("StartupTimeout", elapsed, limit, symptom, "startupSeconds")]
    if signs.world_size or any(host.is_blocked for host in signs.hosts):
        # A process group with no optimizer may never step, and work for days between collectives.
        return [Clock("StartupTimeout", signs.idle_seconds, limit, symptom)]
    return []


def _shutdown(turn: Turn, signs: Signs) -> Clock:
    began_at = min([turn.now - turn.held_for("shutdown"), *_rank_ends(signs)])
    elapsed = signs.since(began_at, signs.advanced_at)
    if not (signs.rank_count and signs.is_under_way):
        # What remains, such as a script's upload, has no way to show that it advances.
        elapsed = min(elapsed, signs.idle_seconds)
    remaining = [host for host in signs.hosts if host.run and host.run.ranks] or signs.hosts
    symptom = "a rank has succeeded, and the rest neither advance nor end"
    return Clock("ShutdownTimeout", elapsed, turn.limits.shutdown_seconds, symptom, hosts=remaining)


def _rank_ends(signs: Signs) -> list[float]:
    times = (host.time_of(host.run.end_age) for host in signs.hosts if host.run)
    return [time for time in times if time is not None]
