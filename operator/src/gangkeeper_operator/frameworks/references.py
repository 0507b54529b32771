"""`$(NAME)` in a container's command and variables."""

import re
from collections.abc import Iterable, Mapping, Sequence

from gangkeeper import layout
from gangkeeper_operator.api.base import Json

_REFERENCE = re.compile(r"\$(\$|\(([^)]*)\))")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As a kubelet does: `$(NAME)` is a variable defined earlier, and `$$` a dollar sign."""
    return _REFERENCE.sub(lambda m: "$" if m[1] == "$" else variables.get(m[2], m[0]), text)


def templates(
    changing: Iterable[str], variables: Sequence[Json], words: Sequence[str]
) -> list[Json]:
    """A kubelet expands references once. With these, the launcher does it again at each launch."""
    deferred = {name: f"$$({name})" for name in changing}
    found: dict[str, str] = {}

    def defer(name: str, text: str) -> str | None:
        template = _REFERENCE.sub(lambda match: deferred.get(match[2], match[0]), text)
        return None if template == text else found.setdefault(name, template)

    for each in variables:
        if template := defer(layout.VALUE_TEMPLATE + each["name"], each.get("value", "")):
            deferred[each["name"]] = template
    for index, word in enumerate(words):
        defer(f"{layout.WORD_TEMPLATE}{index}", word)
    return [{"name": name, "value": value} for name, value in found.items()]
