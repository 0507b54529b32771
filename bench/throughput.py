"""Steps kept per minute, with a fault every 30 s."""

import time

from bench import gangs, table

FAULTS, PERIOD = ("hang", "kill", "hang", "kill"), 30


def steps_kept_per_minute(tool):
    with gangs.started(tool) as gang:
        began = gang.wait_for("step").time
        for index, kind in enumerate(FAULTS):
            time.sleep(max(0, began + (index + 0.5) * PERIOD - time.monotonic()))
            gang.write("fault-1", kind)
        time.sleep(max(0, began + len(FAULTS) * PERIOD - time.monotonic()))
        assert len(gang.events("fault")) == len(FAULTS)
        return int(gang.events("step")[-1].value) * 60 / (len(FAULTS) * PERIOD)


def run(options):
    rates = {tool: steps_kept_per_minute(tool) for tool in (*gangs.PEERS, "Warm")}
    best = max(rates[peer] for peer in gangs.PEERS)
    met = rates["Warm"] > best
    rows = [[f"`{tool}`", f"{rate:.0f}", f"{rate / best:.2f}x", ""] for tool, rate in rates.items()]
    rows[-1][-1] = f"the highest: {table.verdict(met)}"
    header = ["Under", "Steps kept per minute", "Of the best peer", "Target"]
    table.show("With a fault every 30 s", header, rows)
    return met
