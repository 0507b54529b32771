"""References to the variables that change at each launch."""

from collections.abc import Iterable, Sequence

from gangkeeper import layout
from gangkeeper.references import REFERENCE
from gangkeeper_operator.api.base import Json


def templates(
    changing: Iterable[str], variables: Sequence[Json], words: Sequence[str]
) -> list[Json]:
    """A kubelet expands references once. With these, the launcher does it again at each launch."""
    deferred = {name: f"$$({name})" for name in changing}
    found: dict[str, str] = {}

    def defer(name: str, text: str) -> str | None:
        template = REFERENCE.sub(lambda match: deferred.get(match[2], match[0]), text)
        return None if template == text else found.setdefault(name, template)

    for each in variables:
        if template := defer(layout.VALUE_TEMPLATE + each["name"], each.get("value", "")):
            deferred[each["name"]] = template
    for index, word in enumerate(words):
        defer(f"{layout.WORD_TEMPLATE}{index}", word)
    return [{"name": name, "value": value} for name, value in found.items()]
