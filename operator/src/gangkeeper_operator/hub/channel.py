"""One job's line to its agents."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from gangkeeper_operator.api.protocol import DISMISSAL, Desired, Report
from gangkeeper_operator.gang.observations import Heard
from gangkeeper_operator.hub.allowance import Allowance


class Channel:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.reports: dict[str, Heard] = {}
        self.allowances: defaultdict[str, Allowance] = defaultdict(Allowance)
        self.is_closed = False
        self._wake = wake
        self._text: str | None = None
        self._members: frozenset[str] = frozenset()
        self._former_members: set[str] = set()
        self._changed = asyncio.Event()

    def hear(self, pod_uid: str, report: Report, now: float) -> None:
        if pod_uid in self._former_members:
            return
        last = self.reports.get(pod_uid)
        self.reports[pod_uid] = Heard(report, now)
        if last is None or _news(last.report) != _news(report):
            self._wake()

    def is_stepping(self, now: float, period: float) -> bool:
        """Whether every member has reported within a heartbeat or so, and one of them a step."""
        heard, lately = self.reports.values(), now - 1.5 * period
        if len(heard) < len(self._members) or any(
            each.time - each.report.launcher_age < lately for each in heard
        ):
            return False
        runs = (each.report.launcher.run for each in heard if each.report.launcher)
        return any(run and run.step_age is not None and run.step_age < period for run in runs)

    def publish(self, desired: Desired, members: frozenset[str]) -> None:
        text = desired.model_dump_json()
        if (text, members) == (self._text, self._members):
            return
        for pod_uid in self._members - members:
            self._former_members.add(pod_uid)
            self.reports.pop(pod_uid, None)
            self.allowances.pop(pod_uid, None)
        self._former_members -= members
        self._text, self._members = text, members
        self._notify()

    def close(self) -> None:
        self.is_closed = True
        self._notify()

    def message_for(self, pod_uid: str) -> str | None:
        if pod_uid in self._former_members:
            return DISMISSAL.model_dump_json()
        return self._text if pod_uid in self._members else None

    def next_change(self) -> asyncio.Event:
        """Take this before `message_for`, so that no change falls between the two."""
        return self._changed

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _news(report: Report) -> object:
    """What is worth a decision at once. Deciding per heartbeat would be quadratic in hosts."""
    launcher = report.launcher
    run = launcher.run if launcher else None
    return (
        report.no_python,
        launcher and (launcher.seen, launcher.busy, launcher.terminating, launcher.parked),
        run
        and (
            run.attempt,
            run.precompile,
            run.exit_code,
            run.step_age is None,
            run.evidence is None,
        ),
        run and run.failure and (run.failure.exit_code, run.failure.decisive),
    )
