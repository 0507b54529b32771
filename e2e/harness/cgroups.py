"""Version 1 control groups: one for each host in every hierarchy."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
REQUIRED_CONTROLLERS = ("cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids")


def own_groups() -> dict[str, Path]:
    """This process's group in each hierarchy, keyed by the hierarchy's mount options."""
    groups = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, options, path = line.split(":", 2)
        group = mount_point(options) / path.lstrip("/")
        if options and group.is_dir():
            groups[options] = group
    return groups


def mount_point(options: str) -> Path:
    return ROOT / options.removeprefix("name=")


def missing_controllers() -> list[str]:
    writable = {
        controller
        for options, group in own_groups().items()
        if os.access(group, os.W_OK)
        for controller in options.split(",")
    }
    return [controller for controller in REQUIRED_CONTROLLERS if controller not in writable]


def create(group: Path) -> None:
    group.mkdir(exist_ok=True)
    # A new cpuset is empty, and accepts no process until it has CPUs and memory.
    for setting in ("cpuset.cpus", "cpuset.mems"):
        if (group / setting).exists():
            (group / setting).write_text((group.parent / setting).read_text())


def join(groups: Iterable[Path], pid: int) -> None:
    for group in groups:
        (group / "cgroup.procs").write_text(str(pid))


def members(group: Path) -> list[int]:
    return [int(pid) for pid in (group / "cgroup.procs").read_text().split()]


def try_to_remove(group: Path) -> bool:
    """Remove a group and those below it. False while any of them still has a process."""
    try:
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not group.exists()
