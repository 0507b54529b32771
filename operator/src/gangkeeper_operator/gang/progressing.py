"""The Progressing condition. It turns False well before a limit, so that people hear early."""

from collections.abc import Sequence

from gangkeeper_operator.gang.clocks import Clock
from gangkeeper_operator.gang.faults import Fault
from gangkeeper_operator.gang.hosts import Host, format_ranges
from gangkeeper_operator.gang.signs import Signs
from gangkeeper_operator.gang.turn import Turn

# A limit is three times the longest healthy wait, or more, so no such wait gets this far.
_WARNING_SHARE = 0.5


def update(turn: Turn, hosts: Sequence[Host], signs: Signs | None, clocks: Sequence[Clock]) -> None:
    late = next((each for each in clocks if each.elapsed >= _WARNING_SHARE * each.limit), None)
    if not turn.wrapped:
        _set(turn, None, "NotInstrumented", "the Instrumented condition says why")
    elif turn.status.precompiling:
        _set(turn, None, "Precompiling", "the steps of a compile-only run are not counted")
    elif signs is None:
        # Until then, what was last known stands: a new operator has yet to hear the hosts.
        if unseen := format_ranges(host.index for host in hosts if host.unreachable):
            _set(turn, None, "HostsSilent", f"hosts {unseen} are silent, so no timeout applies")
    elif late:
        _set(turn, False, late.reason, f"{late.symptom}; the limit is {late.limit:g} s")
    elif signs.is_under_way:
        _set(turn, True, "Advancing", "the gang advances, or is within its limits")
    elif clocks:
        awaiting_first_step(turn)
    else:
        message = "no step has been seen, so no timeout applies; if the program has no torch "
        message += "optimizer, call gangkeeper.step() or set progress.logPattern"
        _set(turn, None, "NoSignal", message)


def awaiting_first_step(turn: Turn) -> None:
    # A start may be long, but not one that follows a start that got nowhere.
    holds = False if turn.status.restarts_without_progress else None
    _set(turn, holds, "NoStepYet", f"attempt {turn.status.attempt} has yet to take a step")


def not_running(turn: Turn) -> None:
    status = turn.status
    if status.stage == "Finished":
        _set(turn, False, status.state, "the job has ended")
    elif status.stage == "Suspended":
        _set(turn, None, "Suspended", "the job is suspended")
    elif any(pod.queued for pod in turn.pods):
        _set(turn, None, "Queued", "the job is in a queue")
    elif status.incidents and status.incidents[-1].resume_time is None:
        _set(turn, False, "Interrupted", status.incidents[-1].message)
    else:
        awaiting_first_step(turn)


def held(turn: Turn, fault: Fault) -> None:
    message = f"{fault.message}; no restart before {turn.hold_until}"
    _set(turn, False, "Held", message)
    if turn.is_new(("held", fault.reason)):
        turn.announce("RestartHeld", f"{fault.reason}: {message}", warning=True)


def _set(turn: Turn, holds: bool | None, reason: str, message: str) -> None:
    turn.set_condition("Progressing", holds, reason, message)
