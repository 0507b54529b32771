"""Watches a running attempt until it succeeds or has a fault."""

from gangkeeper_operator.api.base import timestamp
from gangkeeper_operator.gang import faults, finished, hosts, incidents
from gangkeeper_operator.gang.hosts import Host
from gangkeeper_operator.gang.turn import Turn


def advance(turn: Turn) -> None:
    _note_progress(turn)
    # Recorded, so that finished work is not run again when its pod is cleaned away.
    succeeded = hosts.parse_ranges(turn.status.succeeded_hosts)
    succeeded |= {host.index for host in turn.hosts if _has_succeeded(turn, host)}
    turn.status.succeeded_hosts = hosts.format_ranges(succeeded) or None

    unfinished = turn.unfinished()
    if not unfinished:
        finished.succeed(turn)
    elif fault := faults.find(turn, unfinished):
        incidents.open_incident(turn, fault)


def _has_succeeded(turn: Turn, host: Host) -> bool:
    """An exit after an eviction or a SIGTERM is never a success."""
    if turn.wrapped:
        return host.run is not None and host.run.exit_code == 0
    pod = host.pod
    return bool(pod and pod.exit and pod.exit.code == 0 and not pod.leaving)


def _note_progress(turn: Turn) -> None:
    stepping = [host for host in turn.hosts if host.has_stepped]
    if stepping:
        turn.status.step = max(host.run.step or 0 for host in stepping if host.run)
        latest = timestamp(max(host.advanced_at for host in stepping))
        turn.status.last_progress_time = max(latest, turn.status.last_progress_time or "")
        incidents.note_resumed(turn)
