"""`$(NAME)` in a container's command and variables."""

from __future__ import annotations

import re
from collections.abc import Mapping

REFERENCE = re.compile(r"\$(\$|\(([^)]*)\))")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As a kubelet does: `$(NAME)` is a variable defined earlier, and `$$` a dollar sign."""
    return REFERENCE.sub(lambda m: "$" if m[1] == "$" else variables.get(m[2], m[0]), text)
