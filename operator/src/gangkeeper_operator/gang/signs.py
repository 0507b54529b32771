"""What a set of hosts, taken together, shows of its progress."""

from collections.abc import Sequence
from dataclasses import dataclass

from gangkeeper_operator.api.protocol import Run
from gangkeeper_operator.gang.hosts import Host


@dataclass(frozen=True, slots=True)
class OpenPhase:
    name: str
    host: Host
    opened_at: float
    timeout: float | None


class Signs:
    """Waits count up to the oldest of the hosts' reports, never up to now: silence is no evidence.

    Nor does any count from before `since`, when this operator began to listen.
    """

    def __init__(self, hosts: Sequence[Host], since: float) -> None:
        self.hosts = hosts
        runs: list[tuple[Host, Run]] = [(host, host.run) for host in hosts if host.run]

        def latest(ages: str) -> float:
            times = (host.time_of(getattr(run, ages)) for host, run in runs)
            return max((time for time in times if time is not None), default=0)

        self.as_of = min(host.as_of for host in hosts)
        self.stepped_at = latest("step_age")  # 0 before the first step.
        self.excused_at = latest("excuse_age")
        self.advanced_at = latest("advance_age")
        self.started_at = max(since, latest("start_age"))
        self.is_later_program = any(run.renewed for _, run in runs)
        self.expects_steps = any(run.expects_steps for _, run in runs)
        # With no steps to expect, a loop of collectives or a progress bar will do for stalls.
        steady = not self.expects_steps and any(run.steady for _, run in runs)
        self.is_under_way = bool(self.stepped_at) or steady
        self.rank_count = sum(len(run.ranks) for _, run in runs)
        self.world_size = max((run.world_size for _, run in runs), default=0)
        self.any_waiting = any(rank.waiting for _, run in runs for rank in run.ranks)
        self.all_blocked = all(host.is_blocked for host in hosts)
        self.phases = [
            OpenPhase(phase.name, host, host.as_of - phase.age, phase.timeout)
            for host, run in runs
            for phase in run.phases
        ]

    def since(self, *times: float) -> float:
        return self.as_of - max((self.started_at, *times))

    @property
    def quiet_seconds(self) -> float:
        """For how long nothing has advanced."""
        return self.since(self.advanced_at)

    @property
    def idle_seconds(self) -> float:
        """For how long nothing has advanced and nobody has worked."""
        worked_at = max(host.worked_at for host in self.hosts)
        measured_to = min(host.measured_to for host in self.hosts)
        return measured_to - max(self.started_at, self.advanced_at, worked_at)
