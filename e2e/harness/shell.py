"""Running commands, with failures that show what was run and what it said."""

import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

Argument = str | Path
Result = subprocess.CompletedProcess[str]


class HarnessError(Exception):
    """The harness could not do what it was asked."""


class CommandFailed(HarnessError):
    def __init__(self, result: Result) -> None:
        output = (result.stdout + result.stderr).strip()[-4000:]
        super().__init__(f"`{shlex.join(result.args)}` exited with {result.returncode}:\n{output}")
        self.result = result


def run(
    *command: Argument,
    input: str | None = None,
    check: bool = True,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> Result:
    result = subprocess.run(
        [str(argument) for argument in command],
        input=input or "",
        capture_output=True,
        text=True,
        errors="replace",
        env=env,
        timeout=timeout,
    )
    if check and result.returncode != 0:
        raise CommandFailed(result)
    return result
