"""Whether a silent host is lost. It may be only its path to the operator that is cut."""

from collections.abc import Sequence

from gangkeeper_operator.api.protocol import Check
from gangkeeper_operator.gang.faults import Fault
from gangkeeper_operator.gang.hosts import Host
from gangkeeper_operator.gang.signs import Signs
from gangkeeper_operator.gang.turn import Turn

_MAX_CHECKS = 16
_WITNESSES = 3


def lost_host(turn: Turn, hosts: Sequence[Host]) -> Fault | None:
    _call_witnesses(turn, hosts)
    unwatched = [host for host in hosts if not host.watched]
    if not unwatched:
        return None
    peers = [host for host in hosts if host.watched and host.run]
    signs = Signs(peers, turn.since) if peers else None
    verdicts = ((host, _second_witness(turn, host, signs)) for host in unwatched)
    return next((lost(host, witness) for host, witness in verdicts if witness), None)


def lost(host: Host, witness: str) -> Fault:
    return Fault("HostLost", f"{host.title} is silent, and {witness}", host)


def _second_witness(turn: Turn, host: Host, peers: Signs | None) -> str | None:
    limit, limits = turn.spec.heartbeat.silence_seconds, turn.limits
    answers = _answers_peers(turn, host)
    has_moved = peers is not None and peers.is_under_way and peers.quiet_seconds < limit
    if host.node_is_down and not answers and not has_moved:
        return "Kubernetes reports its node down"
    # Its sidecar may be well, and its trainer's container frozen.
    if peers is None or not (host.unreachable or (host.heard and host.launcher)):
        return None

    in_phase = bool(peers.phases or (host.run and host.run.phases))
    if answers is False and not in_phase:
        if host.silent and peers.all_blocked:
            turn.expect_in(limit - peers.quiet_seconds)
            if peers.quiet_seconds >= limit:
                return "its peers are blocked and can't reach it"
        if peers.is_under_way and peers.idle_seconds >= max(limit, limits.stall_seconds):
            return "its peers have stalled and can't reach it"
    # It is alive, or may be, and might be doing anything that a healthy host may do.
    timeouts = [phase.timeout or 0 for phase in peers.phases]
    timeouts += [phase.timeout or 0 for phase in (host.run.phases if host.run else ())]
    longest = max(limits.phase_seconds, limits.progress_seconds, limits.stall_seconds, *timeouts)
    if not peers.is_under_way:
        longest = max(longest, limits.startup_seconds)
    if (peers.is_under_way or peers.all_blocked) and peers.idle_seconds >= max(limit, longest):
        return f"its peers have been idle for {longest:g} s"
    return None


def _call_witnesses(turn: Turn, hosts: Sequence[Host]) -> None:
    """As soon as a heartbeat is missed, so that the answer is in when it is needed."""
    overdue_at = turn.now - 1.5 * turn.spec.heartbeat.period_seconds
    checks = [
        Check(
            address=host.pod.address, port=host.launcher.echo.port, token=host.launcher.echo.token
        )
        for host in hosts
        if host.as_of < overdue_at
        if host.pod and host.pod.address and host.launcher and host.launcher.echo
    ]
    if checks:
        turn.checks = checks[:_MAX_CHECKS]
        able = [h for h in turn.hosts if h.as_of >= overdue_at and h.launcher and h.launcher.echo]
        turn.witnesses = able[:_WITNESSES]


def _answers_peers(turn: Turn, host: Host) -> bool | None:
    """None if they have not been asking for long enough to say, or don't know where to ask."""
    if host.launcher is None or host.launcher.echo is None:
        return None
    token, patience = host.launcher.echo.token, max(1.5, turn.spec.heartbeat.silence_seconds / 3)
    asked = (peer.launcher.findings.get(token) for peer in turn.witnesses if peer.launcher)
    findings = [each for each in asked if each is not None]
    if any(each.answered and each.age < patience for each in findings):
        return True
    return False if any(each.age >= patience for each in findings) else None
