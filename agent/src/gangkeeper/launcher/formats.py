"""Progress in the logs of common trainers, for jobs that configure no pattern."""

from __future__ import annotations

import re

# One line in a known format may be chance. This many, each further on than the last, are not.
RISING_MATCHES = 3
_MAX_BARS = 16

# For each: text that is quick to look for, the pattern, and whether its last group is the step.
_TRAINERS = {
    "Megatron": ("iteration ", r"iteration +(\d+)/ *\d+ \|", True),
    "torchtitan": ("step: ", r"\bstep: +(\d+) +loss: ", True),
    "MaxText": ("completed step: ", r"completed step: (\d+), seconds: ", True),
    "Hugging Face": ("'epoch': ", r"\{'loss': .*'epoch': '?(\d+(?:\.\d+)?(?:e-\d+)?)", False),
    "Lightning": ("Epoch ", r"^Epoch (\d+): +\d+%\|.*\| (\d+)/\d+ \[", False),
}
_PATTERNS = [(name, hint, re.compile(text)) for name, (hint, text, _) in _TRAINERS.items()]
_LOSS = re.compile(r"\bloss'?(?:: +'?|=)([-+.\deE]{1,24})")
_BAR = re.compile(r"\| (\d{1,15})/(\d{1,15}) \[")


class Series:
    def __init__(self) -> None:
        self.position: tuple[float, ...] = ()
        self.first: tuple[float, ...] = ()
        self.first_at = self.moved_at = 0.0
        self.longest_gap = 0.0  # Until it was believed. The operator times the later ones.
        self._rises = 0

    @property
    def is_believed(self) -> bool:
        return self._rises >= RISING_MATCHES

    def see(self, position: tuple[float, ...], now: float) -> None:
        if position == self.position:
            return  # Another rank's copy of the line, or a bar that has only been redrawn.
        if position < self.position and not self.is_believed:
            self._rises = 0
        if self._rises and not self.is_believed:
            self.longest_gap = max(self.longest_gap, now - self.moved_at)
        if not self._rises:
            self.first, self.first_at = position, now
        self.position, self.moved_at = position, now
        self._rises += 1


class KnownFormats:
    def __init__(self) -> None:
        self._trainers = {name: Series() for name in _TRAINERS}
        self._bars: dict[str, Series] = {}  # Unfinished tqdm bars, by their totals.
        self._finished_total: str | None = None
        self._has_epochs = False
        self.loss: str | None = None
        self.bar_moved_at = 0.0

    def read(self, line: str, now: float) -> None:
        for name, hint, pattern in _PATTERNS:
            if hint in line and (match := pattern.search(line)):
                self._trainers[name].see(tuple(map(float, match.groups())), now)
                self.loss = loss[1] if (loss := _LOSS.search(line)) else self.loss
        if "%|" in line and (match := _BAR.search(line)):
            done, total = match.groups()
            bar = self._bars[total] = self._bars.pop(total, Series())
            bar.see((int(done),), now)
            if bar.is_believed:
                self.bar_moved_at = max(self.bar_moved_at, bar.moved_at)
                self._has_epochs |= total == self._finished_total and done != total
            if done == total:
                self._finished_total = total if bar.is_believed else self._finished_total
                del self._bars[total]
            elif len(self._bars) > _MAX_BARS:
                del self._bars[next(iter(self._bars))]

    @property
    def has_steady_bar(self) -> bool:
        """Between bars too, once one has repeated. A single one may have been a download."""
        return self._has_epochs or self.bar_position() is not None

    def trainers(self) -> list[Series]:
        return [series for series in self._trainers.values() if series.is_believed]

    def numbered(self) -> Series | None:
        numbered = (self._trainers[name] for name, format in _TRAINERS.items() if format[2])
        return next((series for series in numbered if series.is_believed), None)

    def bar_position(self) -> float | None:
        """A bar may count anything, a download too, so it says less than a trainer's own log."""
        return next((bar.position[0] for bar in self._bars.values() if bar.is_believed), None)
