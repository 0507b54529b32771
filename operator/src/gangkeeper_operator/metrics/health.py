"""The operator's own series, and those that belong to no one job."""

import asyncio

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from gangkeeper_operator.driver import clock

_LAG_PERIOD_SECONDS = 0.25
_SHORT = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10)
_LONG = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600)

disable_created_metrics()
registry = CollectorRegistry()
ProcessCollector(registry=registry)

leader = Gauge(
    "gangkeeper_operator_leader", "1 if this operator is the one that acts.", registry=registry
)
api_errors = Counter(
    "gangkeeper_operator_api_errors",
    "Calls that the API server failed, refused or never answered, other than 404 and 409.",
    ["code"],
    registry=registry,
)
loop_lag = Histogram(
    "gangkeeper_operator_loop_lag_seconds",
    "How late the event loop runs.",
    buckets=_SHORT,
    registry=registry,
)
reconcile = Histogram(
    "gangkeeper_operator_reconcile_seconds",
    "How long one decision takes, with its status write.",
    buckets=_SHORT,
    registry=registry,
)
detect = Histogram(
    "gangkeeper_incident_detect_seconds",
    "From a gang's last progress to the incident.",
    ["reason"],
    buckets=_LONG,
    registry=registry,
)
resume = Histogram(
    "gangkeeper_incident_resume_seconds",
    "From an incident to the gang's next step.",
    ["reason"],
    buckets=_LONG,
    registry=registry,
)
node_blamed = Counter(
    "gangkeeper_node_blamed", "Incidents blamed on the node.", ["node"], registry=registry
)


async def measure_lag() -> None:
    while True:
        due = clock.now() + _LAG_PERIOD_SECONDS
        await asyncio.sleep(_LAG_PERIOD_SECONDS)
        loop_lag.observe(max(0, clock.now() - due))
