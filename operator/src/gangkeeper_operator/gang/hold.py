"""The hold-until annotation, which keeps a faulty gang as it is for debugging."""

from gangkeeper_operator.api import names
from gangkeeper_operator.api.base import printable, timestamp
from gangkeeper_operator.gang.turn import Turn


def until(turn: Turn) -> str | None:
    """None if there is no hold, or it has run out."""
    text, seconds = turn.job.annotation(names.HOLD_ANNOTATION), turn.job.held_until()
    if text and seconds is None and turn.is_new(("bad hold", text)):
        message = (
            f"{names.HOLD_ANNOTATION} is ignored: {printable(text, 60)!r} is not a time such as "
            f"{timestamp(turn.now + 3600)}"
        )
        turn.announce("InvalidHold", message, warning=True)
    return timestamp(int(seconds)) if seconds and seconds > turn.now else None
