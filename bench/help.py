"""How soon `gangkeeper --help` answers, beside an interpreter that does nothing."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench import table

ROUNDS, TARGET_SECONDS = 15, 0.3
COMMANDS = ([sys.executable, "-c", ""], [Path(sys.executable).parent / "gangkeeper", "--help"])


def seconds(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def run(options):
    bare, ours = zip(*(map(seconds, COMMANDS) for _ in range(ROUNDS)), strict=True)
    met = statistics.median(ours) < TARGET_SECONDS
    row = [table.spread(each, digits=2) for each in (bare, ours)]
    verdict = f"{TARGET_SECONDS} s: {table.verdict(met)}"
    table.show("Help", ["A bare Python", "`gangkeeper --help`", "Target"], [[*row, verdict]])
    return met
