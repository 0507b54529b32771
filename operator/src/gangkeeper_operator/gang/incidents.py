"""The restart policy: what a fault costs the job, and how it is recorded."""

from gangkeeper_operator.api.base import printable, timestamp
from gangkeeper_operator.api.status import MAX_INCIDENTS, Action, Incident
from gangkeeper_operator.gang.faults import Fault
from gangkeeper_operator.gang.turn import Turn

# The program is not to blame for these.
_UNCOUNTED = ("Disrupted", "HostLost")


def open_incident(turn: Turn, fault: Fault) -> None:
    """Ends the current attempt. The next one's number is recorded before anything is stopped."""
    status = turn.status
    _record(turn, fault, step=status.step, detect_time=timestamp(turn.now))
    status.stage = "Stopping"
    turn.deleted = frozenset()
    _announce(turn)


def reclassify(turn: Turn, fault: Fault) -> None:
    """Replaces the open incident with a better account of it. It is still one restart."""
    status = turn.status
    *status.incidents, old = status.incidents
    status.attempt = old.attempt
    status.restarts -= old.action == "Restart"
    # What it has been charged stands, even if the limit has been edited since.
    action = old.action if fault.reason == old.reason else None
    _record(turn, fault, step=old.step, detect_time=old.detect_time, action=action)
    new = status.incidents[-1]
    if (new.reason, new.host) != (old.reason, old.host):
        _announce(turn, "on later evidence, ")


def note_resumed(turn: Turn) -> None:
    incidents = turn.status.incidents
    if incidents and incidents[-1].resume_time is None:
        resumed = incidents[-1].model_copy(update={"resume_time": timestamp(turn.now)})
        turn.status.incidents = [*incidents[:-1], resumed]


def _record(
    turn: Turn, fault: Fault, *, step: int | None, detect_time: str, action: Action | None = None
) -> None:
    status, host = turn.status, fault.host
    action = action or _action(turn, fault)
    pod = host.pod if host else None
    incident = Incident(
        attempt=status.attempt,
        reason=fault.reason,
        action=action,
        host=host.index if host else None,
        rank=fault.rank,
        pod=pod.name if pod else None,
        node=pod.node if pod else None,
        exit_code=fault.exit_code,
        step=step,
        message=printable(fault.message),
        detect_time=detect_time,
    )
    status.incidents = [*status.incidents, incident][-MAX_INCIDENTS:]
    status.attempt += action != "Fail"
    status.restarts += action == "Restart"


def _action(turn: Turn, fault: Fault) -> Action:
    if fault.reason in _UNCOUNTED:
        return "RestartUncounted"
    return "Restart" if turn.status.restarts < turn.spec.restart.max_restarts else "Fail"


def _announce(turn: Turn, preface: str = "") -> None:
    status = turn.status
    incident = status.incidents[-1]
    budget = turn.spec.restart.max_restarts
    consequence = {
        "Restart": f"restarting the gang as attempt {status.attempt} "
        f"(restart {status.restarts} of {budget})",
        "RestartUncounted": f"restarting the gang as attempt {status.attempt} (not counted)",
        "Fail": f"stopping the gang, which has used its {budget} restarts",
    }[incident.action]
    turn.announce(incident.reason, f"{preface}{incident.message}; {consequence}", warning=True)
