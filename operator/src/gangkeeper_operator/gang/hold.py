"""The hold-until annotation, which keeps a faulty gang as it is for debugging."""

import datetime

from gangkeeper_operator.api import names
from gangkeeper_operator.api.base import printable, timestamp
from gangkeeper_operator.gang.turn import Turn


def until(turn: Turn) -> str | None:
    """None if there is no hold, or it has run out."""
    text = turn.job.annotation(names.HOLD_ANNOTATION)
    if not text:
        return None
    try:
        time = datetime.datetime.fromisoformat(text.strip().upper())
        seconds = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
        return timestamp(seconds) if seconds > turn.now else None
    except (ValueError, OverflowError):
        if turn.is_new(("bad hold", text)):
            message = (
                f"{names.HOLD_ANNOTATION} is ignored: {printable(text, 60)!r} is not a time such "
                f"as {timestamp(turn.now + 3600)}"
            )
            turn.announce("InvalidHold", message, warning=True)
        return None
