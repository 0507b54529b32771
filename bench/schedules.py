"""The driver and the decisions under ten thousand seeded runs of bad luck."""

import asyncio
import logging
from concurrent.futures import ProcessPoolExecutor

from bench import table
from tests.support import schedules

SCHEDULES, BATCH = 10_000, 250


def play(first):
    logging.disable()
    return asyncio.run(schedules.failures(range(first, first + BATCH)))


def run(options):
    with ProcessPoolExecutor() as pool:
        batches = pool.map(play, range(0, SCHEDULES, BATCH))
        failures = {seed: how for batch in batches for seed, how in batch.items()}
    for seed, how in list(failures.items())[:10]:
        print(f"seed {seed}: {how}")
    row = [f"{SCHEDULES:,}", len(failures), f"none: {table.verdict(not failures)}"]
    table.show("Seeded schedules", ["Schedules", "Broke a principle", "Target"], [row])
    return not failures
