"""One decision for one job."""

from dataclasses import dataclass

from gangkeeper_operator.api.base import timestamp
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.api.protocol import Mode
from gangkeeper_operator.api.status import Stage, Status
from gangkeeper_operator.gang import (
    assembling,
    finished,
    instrumentation,
    launched,
    stopping,
    summary,
)
from gangkeeper_operator.gang.actions import Action, Orders
from gangkeeper_operator.gang.memory import Memory, recall
from gangkeeper_operator.gang.observations import Observations
from gangkeeper_operator.gang.turn import Turn

_STAGES = {
    "Assembling": assembling.advance,
    "Launched": launched.advance,
    "Stopping": stopping.advance,
    "Finished": finished.advance,
}
_MODES: dict[Stage, Mode] = {"Launched": "Run", "Finished": "Exit"}


@dataclass(frozen=True)
class Decision:
    """The status must be recorded before the orders are sent or any action is taken."""

    status: Status
    memory: Memory
    orders: Orders
    actions: list[Action]


def decide(job: TrainingJob, memory: Memory | None, seen: Observations, now: float) -> Decision:
    """Moves the job on by one stage at most."""
    turn = Turn(job, recall(memory, now, job.spec.heartbeat.silence_seconds), seen, now)
    status = turn.status
    status.start_time = status.start_time or timestamp(now)
    if status.stage != "Finished":
        instrumentation.update(turn)

    members = {host.pod.uid for host in turn.hosts if host.pod}
    for pod in turn.pods:
        if pod.uid not in members:  # A create that timed out, and had gone through after all.
            turn.remove(pod, 1)
    _STAGES[status.stage](turn)
    summary.update(turn)

    if status.stage == "Stopping" and (incident := status.incidents[-1]).reason == "HostLost":
        turn.dismissed |= {pod.uid for pod in turn.pods if pod.name == incident.pod}
    first_pod = turn.hosts[0].pod
    orders = Orders(
        attempt=status.attempt,
        mode=_MODES.get(status.stage, "Wait"),
        grace_seconds=stopping.grace_seconds(turn),
        first_host_address=first_pod.address if first_pod else None,
        members=frozenset(members - turn.dismissed),
    )
    return Decision(status, turn.memory, orders, turn.actions)
