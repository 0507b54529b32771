"""One host: its pod and its latest report, read in the light of the current attempt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gangkeeper_operator.api.protocol import Launcher, Run
from gangkeeper_operator.gang.observations import Pod


@dataclass(frozen=True, slots=True)
class Host:
    index: int
    pod: Pod | None = None
    launcher: Launcher | None = None  # Its last word, however old.
    run: Run | None = None  # Only if it belongs to the attempt being judged.
    as_of: float = 0  # When the launcher said so.
    no_python: bool = False
    heard: bool = False  # Its sidecar has spoken lately.
    watched: bool = False  # So has its launcher.
    # Unheard for the whole limit, by an operator that was listening. A host can be neither
    # heard nor unreachable.
    unreachable: bool = False
    silent: bool = False  # Unreachable, although Kubernetes says that its sidecar is running.
    worked_at: float = 0

    @property
    def title(self) -> str:
        node = f" (node {self.pod.node})" if self.pod and self.pod.node else ""
        return f"host {self.index}{node}"

    @property
    def node_is_down(self) -> bool:
        return self.unreachable and self.pod is not None and self.pod.node_down

    @property
    def advanced_at(self) -> float:
        age = self.run.advance_age if self.run else None
        return self.as_of - (age or 0)

    @property
    def has_stepped(self) -> bool:
        return self.run is not None and self.run.step_age is not None

    @property
    def is_blocked(self) -> bool:
        """Whether every rank here waits for a peer."""
        ranks = self.run.ranks if self.run else ()
        return bool(ranks) and all(rank.waiting for rank in ranks)


def quiet_seconds(hosts: Sequence[Host], since: float, *, idle: bool = False) -> float:
    """For how long none of the hosts advanced (nor worked, with `idle`).

    It counts up to the oldest of their reports, never up to now: silence is not evidence.
    """
    last = max(since, *(host.advanced_at for host in hosts))
    if idle:
        last = max(last, *(host.worked_at for host in hosts))
    return min(host.as_of for host in hosts) - last


def format_ranges(indexes: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for index in sorted(indexes):
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def parse_ranges(text: str | None) -> set[int]:
    bounds = (part.split("-") for part in text.split(",")) if text else ()
    return {index for each in bounds for index in range(int(each[0]), int(each[-1]) + 1)}
