"""What can be told of a trainer's command without running it."""

import posixpath
import re
from collections.abc import Iterable, Sequence

MPI = ("mpirun", "mpiexec")
LAUNCHERS = ("torchrun", "deepspeed", "accelerate", "ft_launcher", *MPI)
LAUNCHER_MODULES = (
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "deepspeed.launcher.runner",
)
_SHELLS = ("sh", "bash", "dash", "zsh")
# Words that may come before a program's name.
_PREFIX = re.compile(r"\w+=.*|-.*|\d+[smh]?|exec|then|do|env|time|timeout|nohup|numactl|uv|run")


def programs(words: Sequence[str]) -> set[str]:
    """The programs and Python modules that it starts, as far as an inline script shows."""
    if not words or posixpath.basename(words[0]) not in _SHELLS:
        return _started_by(words)
    script = " ".join(words[1:]).replace("\\\n", " ")
    lines = (each.split() for each in re.split(r"[;&|(\n]", script))
    return set().union(*map(_started_by, lines))


def has_launcher(words: Sequence[str]) -> bool:
    return not programs(words).isdisjoint(LAUNCHERS + LAUNCHER_MODULES)


def is_mpi_over_ssh(words: Sequence[str]) -> bool:
    """A script may well start sshd for debugging, and go on to train."""
    started = programs(words) - {""}
    return started == {"sshd"} or not started.isdisjoint(MPI)


def _started_by(words: Iterable[str]) -> set[str]:
    rest = iter(words)
    first = posixpath.basename(next((each for each in rest if not _PREFIX.fullmatch(each)), ""))
    flag = next((each for each in rest if each == "-m" or not each.startswith("-")), None)
    return {first, next(rest, "")} if first.startswith("python") and flag == "-m" else {first}
