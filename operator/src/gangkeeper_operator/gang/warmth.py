"""The Warm condition: whether the next attempt's interpreters are parked, or why not."""

from gangkeeper_operator.gang.turn import Turn


def update(turn: Turn) -> None:
    if turn.spec.restart.strategy != "Warm":
        turn.status.conditions = [each for each in turn.status.conditions if each.type != "Warm"]
        return
    launchers = [host.launcher for host in turn.hosts if host.launcher and host.run]
    reasons = (each.cold_reason for each in launchers if each.cold_reason)
    if why := next(reasons, None) if turn.wrapped else "the trainer is not wrapped":
        message = f"restarts are cold, as with InPlace: {why}"
        known = turn.status.condition("Warm")
        if known is None or known.status != "False":
            turn.announce("WarmUnavailable", message, warning=True)
        turn.set_condition("Warm", False, "FellBack", message)
    elif len(launchers) == len(turn.hosts):
        if all(each.parked for each in launchers):
            turn.set_condition("Warm", True, "Parked", "the next attempt's interpreters are parked")
        else:
            turn.set_condition("Warm", None, "Parking", "parking begins after the first step")
