"""What can be told of a trainer's command without running it."""

import re
from collections.abc import Sequence

LAUNCHERS = ("torchrun", "deepspeed", "accelerate", "mpirun", "mpiexec", "ft_launcher")
LAUNCHER_MODULES = ("torch.distributed.run", "torch.distributed.launch")
# Where a program's name can stand: first in a shell's command, or after `-m`.
_LAUNCHER = re.compile(
    rf"(^|[;&|(\n]|\bexec |\bthen |\bdo |\s-\w*c\s)[ \t]*(\w+=\S*[ \t]+){{0,32}}([\w./-]*/)?"
    rf"({'|'.join(LAUNCHERS)})(\s|$)|-m\s+({'|'.join(map(re.escape, LAUNCHER_MODULES))})(\s|$)"
)


def has_launcher(words: Sequence[str]) -> bool:
    return _LAUNCHER.search(" ".join(words)) is not None
