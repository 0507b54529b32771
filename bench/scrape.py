"""A scrape of 2,000 jobs, and how long it keeps the event loop from anything else."""

import asyncio
import time
from statistics import median

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from bench import table
from gangkeeper_operator.metrics.exporter import Exporter
from tests.support.gang import Gang

JOBS, ROUNDS, ALLOWED_SECONDS = 2000, 9, 0.5


class Parsed:
    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))

    def collect(self):
        return self.families


async def scrape(exporter):
    """Returns its seconds, the longest that the loop was held, and the text."""
    began = last = time.perf_counter()
    task, longest = asyncio.create_task(exporter.render()), 0
    while not task.done():
        await asyncio.sleep(0)
        longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
    return last - began, longest, task.result().decode()


def run(options):
    gang = Gang.running()
    gang[0].exit(1, gang.now)
    gang.run(20)
    jobs = [gang.job.model_copy(deep=True) for _ in range(JOBS)]
    for index, job in enumerate(jobs):
        job.metadata.name = job.metadata.uid = f"job-{index}"
    exporter = Exporter(lambda: jobs)
    seconds, held, texts = zip(*(asyncio.run(scrape(exporter)) for _ in range(ROUNDS)), strict=True)
    parsed, began = Parsed(texts[0]), time.perf_counter()
    generate_latest(parsed)
    plain = time.perf_counter() - began

    met = max(seconds) < ALLOWED_SECONDS
    row = [
        f"{sum(len(each.samples) for each in parsed.families):,}",
        table.spread(seconds, digits=2),
        f"{median(seconds) / plain:.2f}x",
        f"{1000 * max(held):.0f} ms",
        f"{ALLOWED_SECONDS} s: {table.verdict(met)}",
    ]
    header = [
        "Series",
        "Scrape",
        "Of the library's plain rendering",
        "Longest hold on the loop",
        "Target",
    ]
    table.show(f"A scrape of {JOBS:,} jobs", header, [row])
    return met
