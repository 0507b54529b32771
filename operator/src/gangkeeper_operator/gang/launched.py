"""Watches a running attempt until it succeeds or has a fault."""

from collections.abc import Sequence

from gangkeeper_operator.api.base import timestamp
from gangkeeper_operator.gang import (
    advice,
    clocks,
    faults,
    finished,
    history,
    hosts,
    incidents,
    policy,
    precompile,
    progressing,
    requests,
    silence,
    stragglers,
    timeouts,
    warmth,
)
from gangkeeper_operator.gang.faults import Fault
from gangkeeper_operator.gang.hosts import Host
from gangkeeper_operator.gang.signs import Signs
from gangkeeper_operator.gang.turn import Turn


def advance(turn: Turn) -> None:
    _note_progress(turn)
    policy.note_progress(turn, turn.status.attempt)
    # Recorded, so that finished work is not run again when its pod is cleaned away.
    succeeded = hosts.parse_ranges(turn.status.succeeded_hosts)
    succeeded |= {host.index for host in turn.hosts if _has_succeeded(turn, host)}
    turn.status.succeeded_hosts = hosts.format_ranges(succeeded) or None

    unfinished = turn.unfinished()
    if not unfinished:
        (precompile.finish if turn.status.precompiling else finished.succeed)(turn)
        return
    if turn.is_restart_requested:
        incidents.open_incident(turn, requests.as_fault(turn))
        return
    if not turn.status.precompiling:
        stragglers.update(turn)
        warmth.update(turn)
        advice.warn_of_short_timeout(turn)
    fault = _find_fault(turn, unfinished)
    if fault is None:
        return
    if turn.hold_until:
        progressing.held(turn, fault)
    elif policy.rule_for(turn, fault) == "Report" and not turn.status.precompiling:
        incidents.report(turn, fault)
    else:
        incidents.open_incident(turn, fault)


def is_known_to_be_unfinished(turn: Turn) -> bool:
    left = turn.unfinished()
    if turn.wrapped and not all(host.heard or host.unreachable or not host.pod for host in left):
        return False
    return not all(_has_succeeded(turn, host) for host in left)


def _find_fault(turn: Turn, unfinished: Sequence[Host]) -> Fault | None:
    # A host that we can't see may be working, or be the one that shows the steps.
    can_judge = all(
        host.watched and host.run and host.run.advance_age is not None for host in unfinished
    )
    is_precompiling = turn.status.precompiling
    signs = Signs(unfinished, turn.since) if can_judge and not is_precompiling else None
    running = clocks.running(turn, signs) if signs else []
    progressing.update(turn, unfinished, signs, running)
    if signs:
        history.learn(turn, signs, running)
    # In order of precedence: an eviction or a lost host explains the crashes that follow it.
    if fault := (
        faults.disruption(unfinished)
        or silence.lost_host(turn, unfinished)
        or faults.failure(unfinished, wrapped=turn.wrapped)
    ):
        return fault
    fault, share = faults.stopped_process(turn, unfinished)
    # A stop is seen a little late, and a like timeout must not beat it to the better account.
    if share >= 1 / 2:
        return fault
    if is_precompiling:
        return precompile.timeout(turn, unfinished)
    return timeouts.expired(turn, signs, running) if signs else None


def _has_succeeded(turn: Turn, host: Host) -> bool:
    """An exit after an eviction or a SIGTERM is never a success, nor one that hides a crash."""
    pod, run = host.pod, host.run
    if pod is None or pod.leaving or host.terminating:
        return False
    if turn.wrapped:
        return run is not None and run.exit_code == 0 and not (run.failure and run.failure.decisive)
    return pod.exit is not None and pod.exit.code == 0


def _note_progress(turn: Turn) -> None:
    status = turn.status
    if (step := hosts.latest_step(turn.hosts)) is not None:
        status.step = step
    signs = Signs(turn.hosts, turn.since)
    if signs.is_under_way:
        latest = timestamp(signs.advanced_at)
        status.last_progress_time = max(latest, status.last_progress_time or "")
        incidents.note_resumed(turn, signs.stepped_at or signs.advanced_at)
        incidents.note_first_step(turn)
