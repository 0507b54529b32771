"""A hundred mixed faults in one job."""

import os
import random
import time

from bench import gangs, table
from gangkeeper import procfs

FAULTS, SETTLED_AFTER = 100, 20
# The last kills the launcher, and so costs a pod.
KINDS = ["kill"] * 6 + ["exit"] * 5 + ["exception"] * 4 + ["hang", "stop"] * 2 + ["launcher"]
SPEC = {
    "heartbeat": {"periodSeconds": 1, "maxMissed": 2},
    "timeouts": {"stallSeconds": 2},
    "restart": {"strategy": "Warm", "maxRestarts": 999},
}
ALLOWED_MIB = 3


def census(gang):
    """All processes, then the descriptors and memory of Gangkeeper's own."""
    gang.wait_until_parked()
    family = gang.family()
    ours = [each.pid for each in family if each.name == "gangkeeper"]
    status = (procfs.read(pid, "status").partition(b"VmRSS:")[2] for pid in ours)
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in ours)
    return len(family), descriptors, round(sum(int(each.split()[0]) for each in status) / 1024, 1)


def run(options):
    choices = random.Random(0)
    with gangs.started("Warm", **SPEC) as gang:
        for done in range(FAULTS):
            gang.wait_for("step", time.monotonic() + choices.uniform(0.3, 0.8))
            if done == SETTLED_AFTER:
                early = census(gang)
            gang.recover_from(choices.choice(KINDS), rank=choices.randrange(2))
        late = census(gang)
        steps = int(gang.events("step")[-1].value) + 50
        weights, restarts = gang.finish_at(steps), len(gang.launch_times)
    with gangs.started("bare", {"READ_SECONDS": "0"}) as gang:
        is_same = weights == gang.finish_at(steps)

    rows = [["Restarts", "", restarts, restarts == FAULTS]]
    rows.append(["Final weights", "", "as undisturbed" if is_same else "different", is_same])
    for name, before, after, room in zip(
        ("Processes", "Descriptors", "Resident MiB"), early, late, (0, 0, ALLOWED_MIB), strict=True
    ):
        rows.append([name, before, after, after <= before + room])
    header = ["What", f"After {SETTLED_AFTER} faults", f"After {FAULTS}", "Target"]
    table.show(__doc__.rstrip("."), header, [[*row[:3], table.verdict(row[3])] for row in rows])
    return all(row[3] for row in rows)
