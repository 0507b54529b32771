"""How soon a changed status has to be written."""

from gangkeeper_operator.api.status import Status

_SUMMARY_SECONDS = 1
_MIN_PROGRESS_SECONDS = 2
_MAX_PROGRESS_SECONDS = 60
_PROGRESS_FIELDS = {"step", "last_progress_time", "step_time", "loss", "goodput", "ledger"}
_SUMMARY_FIELDS = {"state", "ready_hosts", "conditions"}


def commits(stored: Status, new: Status) -> bool:
    """Whether later decisions will rely on the change, so that nothing may be done before it."""
    changed = _changed_fields(stored, new) - _PROGRESS_FIELDS - _SUMMARY_FIELDS
    return bool(changed) or _verdicts(stored) != _verdicts(new)


def is_due(stored: Status, new: Status, since_write: float, since_commit: float) -> bool:
    """For any other change. Progress is written often while somebody is likely to be watching."""
    changed = _changed_fields(stored, new)
    if changed & _SUMMARY_FIELDS or (stored.step is None and new.step is not None):
        return since_write >= _SUMMARY_SECONDS
    interval = min(_MAX_PROGRESS_SECONDS, max(_MIN_PROGRESS_SECONDS, since_commit / 3))
    return bool(changed) and since_write >= interval


def _changed_fields(stored: Status, new: Status) -> set[str]:
    return {name for name, value in new if value != getattr(stored, name)}


def _verdicts(status: Status) -> list[tuple[str, str, str]]:
    return [(each.type, each.status, each.reason) for each in status.conditions]
