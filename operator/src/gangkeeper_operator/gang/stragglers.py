"""Reports a host that the others keep waiting for. Nothing is restarted for it."""

from gangkeeper_operator.api.status import Straggler
from gangkeeper_operator.gang.hosts import Host
from gangkeeper_operator.gang.turn import Turn

# By how much of its time every other host must wait more. Less than this is sampling noise.
_REPORT_AT, _CLEAR_AT = 0.3, 0.15


def update(turn: Turn) -> None:
    shares = [(share, host) for host in turn.hosts if (share := _wait_share(host)) is not None]
    if len(shares) < max(2, len(turn.hosts)):
        return
    (least, host), (next_least, _) = sorted(shares, key=lambda each: each[0])[:2]
    known = turn.status.straggler
    is_known = known is not None and known.host == host.index
    if next_least - least < (_CLEAR_AT if is_known else _REPORT_AT):
        turn.status.straggler = None
    elif not is_known:
        message = (
            f"the gang keeps waiting for {host.title}: it spends {least:.0%} of its time in "
            f"collectives, and every other host at least {next_least:.0%}"
        )
        node = host.pod.node if host.pod else None
        turn.status.straggler = Straggler(host=host.index, node=node, message=message)
        turn.announce("Straggler", message, warning=True)


def _wait_share(host: Host) -> float | None:
    ranks = host.run.ranks if host.run and host.watched else ()
    shares = [rank.wait_share for rank in ranks if rank.wait_share is not None]
    return min(shares) if shares else None
