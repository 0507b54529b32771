"""Ends a job for good, and frees its accelerators. Pods that have exited stay, with their logs."""

from gangkeeper_operator.api.base import timestamp
from gangkeeper_operator.gang.turn import CONFIRMATION_SECONDS, Turn


def succeed(turn: Turn) -> None:
    message = f"all {len(turn.hosts)} hosts succeeded in attempt {turn.status.attempt}"
    turn.status.state = "Succeeded"
    _finish(turn, "AllHostsSucceeded", message)
    turn.announce("Succeeded", message)


def fail(turn: Turn, reason: str, message: str) -> None:
    turn.status.state = "Failed"
    _finish(turn, reason, message)
    turn.announce(reason, message, warning=True)


def _finish(turn: Turn, reason: str, message: str) -> None:
    status = turn.status
    status.stage, status.completion_time = "Finished", timestamp(turn.now)
    status.launch_time = status.succeeded_hosts = status.pending_evidence = None
    turn.set_condition(status.state, True, reason, message)
    turn.set_condition("Running", False, status.state, message)


def advance(turn: Turn) -> None:
    grace = turn.spec.termination_grace_seconds
    # Launchers exit when told to. Another container may still be uploading the result.
    patience = CONFIRMATION_SECONDS + (grace if turn.status.state == "Succeeded" else 0)
    for pod in turn.pods:
        if pod.ended:
            continue
        will_exit = pod.exit is not None or (pod.trainer_started and turn.wrapped)
        if pod.deleting or not will_exit or turn.held_for(("finished", pod.uid)) > patience:
            turn.remove(pod, grace)
