"""Builds the command's environment from the container's own."""

from __future__ import annotations

import contextlib
import json
import os

from gangkeeper import layout, procfs


def save_odd_variables(shell_pid: int) -> None:
    """Keeps the variables, such as `a.b` or exported functions, that a shell would drop."""
    odd = {k: v for k, v in procfs.environment(shell_pid).items() if not k.isidentifier()}
    if odd:
        with open(os.open(_odd_variables_path(), os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            json.dump(odd, file)


def of_container() -> dict[str, str]:
    # Not os.environ, to which Python adds a locale of its own.
    variables = procfs.environment("self") or dict(os.environ)
    with contextlib.suppress(OSError, ValueError), open(_odd_variables_path()) as file:
        os.unlink(file.name)
        variables.update(json.load(file))
    return variables


def with_probe(variables: dict[str, str], slots: str) -> dict[str, str]:
    library = os.path.join(variables[layout.SHARED_DIR], layout.LIBRARY)
    python_path = os.pathsep.join(filter(None, [library, variables.get("PYTHONPATH")]))
    return {**variables, "PYTHONPATH": python_path, layout.SLOTS_DIR: slots}


def _odd_variables_path() -> str:
    return os.path.join(os.environ[layout.SHARED_DIR], layout.ODD_VARIABLES)
