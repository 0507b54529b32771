"""Lengths of time, as kubectl's users write them and as people read them."""

import re

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])"


def parse(text: str) -> int | None:
    """The seconds in such as 90s or 1h30m."""
    if not re.fullmatch(f"(?:{_PART}){{1,4}}", text):
        return None
    return round(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)))


def show(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{round(seconds / 3600, 1):g} h"
