"""Gets every host a pod with nothing running in it, then launches them all at once."""

from gangkeeper_operator.api.base import timestamp
from gangkeeper_operator.gang import faults, finished, incidents, instrumentation, progressing
from gangkeeper_operator.gang.actions import CreatePod
from gangkeeper_operator.gang.hosts import Host
from gangkeeper_operator.gang.observations import Pod
from gangkeeper_operator.gang.turn import Turn

CREATE_RETRY_SECONDS = 5
# By now Kubernetes has tainted a node that is really dead, so it is safe to stop avoiding it.
AVOIDANCE_SECONDS = 90


def advance(turn: Turn) -> None:
    refusal = turn.seen.refusal
    # Later on, the same template has been accepted before, and it is the cluster that changed.
    if refusal and refusal.invalid and turn.status.attempt == 0 and not turn.pods:
        finished.fail(turn, "InvalidSpec", refusal.message)
        return

    kept = [host for host in turn.hosts if host.pod and not _replace(turn, host, host.pod)]
    if fault := faults.failure(kept, wrapped=instrumentation.wraps_new_pods(turn)):
        incidents.open_incident(turn, fault)
        return
    if refusal is None or turn.now - refusal.time >= CREATE_RETRY_SECONDS:
        wrap = instrumentation.wraps_new_pods(turn)
        turn.actions += [CreatePod(host.index, wrap) for host in turn.hosts if host.pod is None]
    if len(kept) == len(turn.pods) == len(turn.hosts) and all(is_ready(turn, h) for h in kept):
        _launch(turn)


def is_ready(turn: Turn, host: Host) -> bool:
    pod, launcher = host.pod, host.launcher
    if pod is None:
        return False
    if not pod.wrapped:
        return pod.trainer_started
    if pod.address is None or not host.heard:
        return False
    if launcher is None:
        return host.no_python
    idle = not launcher.busy and not launcher.terminating
    return host.watched and idle and launcher.seen == turn.status.attempt


def _replace(turn: Turn, host: Host, pod: Pod) -> bool:
    """Takes the pod away if it can't serve in this attempt, and says whether it does."""
    if turn.is_lost(host):
        if turn.is_new(("lost", pod.uid)):
            turn.announce("PodReplaced", f"{host.title} is silent; replacing its pod", warning=True)
        turn.abandon(pod)
        return True
    # The command has not been started here, so it is not to blame.
    was_ended = host.launcher is not None and host.launcher.terminating and not pod.leaving
    if was_ended and turn.is_new(("ended", pod.uid)):
        message = f"{host.title} was sent SIGTERM while it waited for the gang; replacing its pod"
        turn.announce("PodReplaced", message, warning=True)
    inherited = pod.first_attempt < turn.status.attempt
    single_use = turn.spec.restart.strategy == "Recreate" or not turn.wrapped
    if (
        pod.leaving
        or was_ended
        or (inherited and (single_use or pod.exit is not None))
        or pod.wrapped != instrumentation.wraps_new_pods(turn)
        or _is_crowded_out(turn, pod)
    ):
        turn.remove(pod, turn.spec.termination_grace_seconds)
        return True
    return False


def _is_crowded_out(turn: Turn, pod: Pod) -> bool:
    """Whether the pod has waited too long for a node other than the avoided ones."""
    if not (pod.unschedulable and pod.avoids_nodes):
        return False
    if turn.held_for(("unschedulable", pod.uid)) < AVOIDANCE_SECONDS:
        return False
    if turn.status.avoided_nodes:
        nodes = ", ".join(turn.status.avoided_nodes)
        turn.announce("AvoidanceLifted", f"no other node fits; trying these again: {nodes}")
        turn.status.avoided_nodes = []
    return True


def _launch(turn: Turn) -> None:
    status = turn.status
    status.stage, status.launch_time = "Launched", timestamp(turn.now)
    progressing.awaiting_first_step(turn)
    if status.last_progress_time is None:
        incidents.note_resumed(turn, turn.now)
    turn.announce("Launched", f"launched attempt {status.attempt} on all {len(turn.hosts)} hosts")
