"""Finds the fault, if there is one, in a launched gang.

A false restart is worse than a late one: hard evidence acts at once, its absence slowly.
"""

import signal
from collections.abc import Sequence
from dataclasses import dataclass

from gangkeeper_operator.api.status import Reason
from gangkeeper_operator.gang.hosts import Host, quiet_seconds
from gangkeeper_operator.gang.turn import Turn


@dataclass(frozen=True)
class Fault:
    reason: Reason
    message: str
    host: Host | None = None
    rank: int | None = None
    exit_code: int | None = None


def find(turn: Turn, unfinished: Sequence[Host]) -> Fault | None:
    """In order of precedence: an eviction or a lost host explains the crashes that follow it."""
    return (
        disruption(unfinished)
        or _lost_host(turn, unfinished)
        or failure(unfinished, wrapped=turn.wrapped)
        or _stall(turn, unfinished)
    )


def disruption(hosts: Sequence[Host]) -> Fault | None:
    for host in hosts:
        if host.pod and host.pod.disruption:
            return Fault("Disrupted", f"{host.title} was disrupted: {host.pod.disruption}", host)
    for host in hosts:
        if host.pod is None or host.pod.deleting:
            return Fault("Disrupted", f"the pod of {host.title} was deleted", host)
    return None


def _lost_host(turn: Turn, hosts: Sequence[Host]) -> Fault | None:
    """Silence needs a second witness, since it may be only the path to the operator that is cut."""
    peers = [host for host in hosts if host.watched and host.run]
    limit = turn.spec.heartbeat.silence_seconds
    # A peer that has never stepped shows no progress even when it is well.
    stepping = any(host.has_stepped for host in peers)
    quiet = quiet_seconds(peers, turn.since) if peers else 0
    blocked = quiet >= limit and all(peer.is_blocked for peer in peers)
    idle = stepping and quiet_seconds(peers, turn.since, idle=True) >= max(
        limit, turn.spec.timeouts.stall_seconds
    )
    for host in hosts:
        if host.node_is_down and (quiet >= limit or not stepping):
            return lost(host, "Kubernetes reports its node down")
        if host.silent and blocked:
            return lost(host, "its peers are blocked waiting for it")
    for host in hosts:
        # Also a host whose sidecar will not start again, or whose whole container is frozen.
        launcher_is_silent = host.heard and host.launcher is not None and not host.watched
        if idle and (host.unreachable or launcher_is_silent):
            return lost(host, "its peers have stalled")
    return None


def lost(host: Host, witness: str) -> Fault:
    return Fault("HostLost", f"{host.title} is silent, and {witness}", host)


def failure(hosts: Sequence[Host], *, wrapped: bool) -> Fault | None:
    """Any failed command is a fault. The blame goes to the first that failed on its own."""
    if not any(_has_failed(host, wrapped=wrapped) for host in hosts):
        return None
    candidates = filter(None, (_first_failure(host, wrapped=wrapped) for host in hosts))
    return min(candidates, key=lambda each: (each[1].host is None, each[0]))[1]


def _has_failed(host: Host, *, wrapped: bool) -> bool:
    if host.run and host.run.exit_code and host.run.failure:
        return True
    # A launcher outlives its command, so any exit of a wrapped container is a failure.
    pod = host.pod
    return bool(pod and pod.exit and not pod.leaving and (wrapped or pod.exit.code != 0))


def _first_failure(host: Host, *, wrapped: bool) -> tuple[float, Fault] | None:
    failed = host.run.failure if host.run else None
    if failed is not None:
        who = host.title if failed.rank is None else f"rank {failed.rank} on {host.title}"
        what = f"{who} {_describe_exit(failed.exit_code)}"
        if failed.peer_failed:
            message = (
                f"{what} when a collective broke or timed out; no host is known to be at fault"
            )
            fault = Fault("TrainerFailed", message, exit_code=failed.exit_code)
        else:
            fault = Fault("TrainerFailed", what, host, failed.rank, failed.exit_code)
        return host.as_of - failed.age, fault
    if host.pod and host.pod.exit and _has_failed(host, wrapped=wrapped):
        ended = host.pod.exit
        detail = f": {ended.detail}" if ended.detail else ""
        message = f"the pod of {host.title} {_describe_exit(ended.code)}{detail}"
        return ended.time, Fault("TrainerFailed", message, host, exit_code=ended.code)
    return None


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "failed"
    name = next((each.name for each in signal.Signals if each == code - 128), None)
    return f"exited with code {code}" + (f" ({name})" if name else "")


def _stall(turn: Turn, hosts: Sequence[Host]) -> Fault | None:
    # Start-up and shutdown may be slow, and a host that we can't see may be working.
    if len(hosts) < len(turn.hosts) or not any(host.has_stepped for host in hosts):
        return None
    if not all(host.watched for host in hosts):
        return None
    limit = turn.spec.timeouts.stall_seconds
    if quiet_seconds(hosts, turn.since, idle=True) < limit:
        return None

    message = f"no progress for {limit} s, and nobody is working"
    ranks = [(host, rank) for host in hosts if host.run for rank in host.run.ranks]
    absent = [(host, rank.rank) for host, rank in ranks if not rank.waiting]
    waiting = len(ranks) - len(absent)
    if not waiting or len({host.index for host, _ in absent}) != 1:
        return Fault("Stalled", f"{message}; the evidence names no host")
    host, rank = absent[0]
    message += f"; {waiting} of {len(ranks)} ranks wait in a collective for {host.title}"
    return Fault("Stalled", message, host, rank if len(absent) == 1 else None)
