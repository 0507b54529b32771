"""The state, the ready count and the Running condition, which gives the reason for every wait."""

from gangkeeper_operator.gang import assembling, progressing, stopping
from gangkeeper_operator.gang.hosts import Host, format_ranges
from gangkeeper_operator.gang.turn import Turn


def update(turn: Turn) -> None:
    status = turn.status
    if status.stage != "Launched":
        status.straggler = status.straggler if status.stage == "Finished" else None
        progressing.not_running(turn)
    if status.stage == "Finished":
        status.ready_hosts = 0
        return
    status.ready_hosts = sum(_is_up(turn, host) for host in turn.hosts)
    if status.stage == "Launched":
        status.state = "Running"
        turn.set_condition("Running", True, "Launched", f"attempt {status.attempt} is running")
    elif status.stage == "Stopping":
        _describe_stopping(turn)
    else:
        _describe_assembly(turn)


def _is_up(turn: Turn, host: Host) -> bool:
    pod = host.pod
    if pod is None or pod.exit or pod.leaving or (host.unreachable and turn.wrapped):
        return False
    return pod.trainer_started or host.watched


def _describe_stopping(turn: Turn) -> None:
    incident = turn.status.incidents[-1]
    if incident.action != "Fail":
        turn.status.state = "Restarting"
    busy = format_ranges(h.index for h in turn.hosts if not stopping.has_stopped(turn, h))
    waiting = f"; waiting for hosts {busy} to stop" if busy else ""
    turn.set_condition("Running", False, "Stopping", f"{incident.message}{waiting}")


def _describe_assembly(turn: Turn) -> None:
    status = turn.status
    scheduled = all(host.pod and host.pod.scheduled for host in turn.hosts)
    status.state = "Restarting" if status.attempt else "Starting" if scheduled else "Pending"
    if turn.seen.refusal:
        turn.set_condition("Running", False, "CreateRefused", turn.seen.refusal.message)
        return
    late = [host for host in turn.hosts if not assembling.is_ready(turn, host)]
    # Kubernetes' own word on a pod is the most useful thing to show.
    first = min(late, key=lambda host: not (host.pod and host.pod.waiting_for), default=None)
    message = "waiting for old pods to go"
    if first is not None:
        message = (
            f"waiting for {len(late)} of {len(turn.hosts)} hosts; {first.title}: {_why(first)}"
        )
    turn.set_condition("Running", False, "WaitingForHosts", message)


def _why(host: Host) -> str:
    pod = host.pod
    if pod is None:
        return "its pod is being created"
    if pod.leaving:
        return "its old pod is being deleted"
    if pod.waiting_for:
        return pod.waiting_for
    if not pod.scheduled:
        return "its pod is not scheduled yet"
    if pod.wrapped and pod.sidecar_running and not host.heard:
        return "its sidecar has not reached the operator; see `kubectl logs -c gangkeeper`"
    return "its containers are starting"
