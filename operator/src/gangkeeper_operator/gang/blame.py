"""Finds the rank that the others are waiting for. Where the evidence names nobody, it says so."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gangkeeper_operator.api.protocol import Rank
from gangkeeper_operator.gang.hosts import Host, format_ranges

NOBODY = "the evidence names no host"


@dataclass(frozen=True)
class Blame:
    message: str
    host: Host | None = None
    rank: int | None = None


@dataclass(frozen=True)
class _Absentee:
    host: Host
    rank: int | None
    missed: str


def absentee(hosts: Sequence[Host]) -> Blame | None:
    """Whoever is waited for, and is not waiting in turn. None if nobody is.

    That follows the waiting across process groups: in a chain, only the last one qualifies.
    """
    # A host whose program has got nowhere yet stands for its ranks.
    ranks = [(host, rank) for host in hosts for rank in (host.run and host.run.ranks) or [Rank()]]
    waiters = [rank for _, rank in ranks if rank.waiting]
    free = [(host, rank) for host, rank in ranks if not rank.waiting]
    absent = _named_by_waiters(waiters, free)
    if not absent and any(not rank.awaits and rank.peer is None for rank in waiters):
        has_met = any(rank.groups for rank in waiters)
        what = "has not joined its peers" if has_met else "never joined the rendezvous"
        absent = [_Absentee(host, rank.rank, what) for host, rank in free]
    if not absent:
        return None

    indexes = {each.host.index for each in absent}
    waiting = "1 rank is waiting" if len(waiters) == 1 else f"{len(waiters)} ranks are waiting"
    if len(indexes) > 1:
        return Blame(f"{waiting} for hosts {format_ranges(indexes)}, and no one of them stands out")
    first, numbers = absent[0], {each.rank for each in absent}
    rank = first.rank if len(numbers) == 1 else None
    return Blame(f"{first.host.title} {first.missed}; {waiting} for it", first.host, rank)


def _named_by_waiters(
    waiters: Sequence[Rank], free: Sequence[tuple[Host, Rank]]
) -> list[_Absentee]:
    awaited: dict[str, int] = {}
    for rank in waiters:
        for group, number in rank.awaits.items():
            awaited[group] = min(number, awaited.get(group, number))
    members: dict[str, list[tuple[Host, Rank]]] = defaultdict(list)
    for host, rank in free:
        for group in rank.groups.keys() & awaited.keys():
            members[group].append((host, rank))

    absent = []
    for group, number in awaited.items():
        behind = [(host, rank) for host, rank in members[group] if rank.groups[group] < number]
        # Sends and receives count too, so members' numbers may differ for no fault of theirs.
        what = f"never joined collective {number}" if behind else f"is not in collective {number}"
        absent += [_Absentee(host, rank.rank, what) for host, rank in behind or members[group]]
    peers = {rank.peer: rank.rank for rank in waiters if rank.peer is not None}
    return absent + [
        _Absentee(host, rank.rank, f"never answered the send or receive of rank {peers[rank.rank]}")
        for host, rank in free
        if rank.rank is not None and rank.rank in peers
    ]
