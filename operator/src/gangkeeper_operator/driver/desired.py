"""Puts a decision's orders into the message that every host gets."""

from gangkeeper_operator.api import names
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.api.protocol import Desired
from gangkeeper_operator.frameworks import environment
from gangkeeper_operator.frameworks.base import Launch
from gangkeeper_operator.gang.actions import Orders
from gangkeeper_operator.pods import pod


def build(job: TrainingJob, orders: Orders) -> Desired:
    variables = {}
    if orders.mode == "Run":
        # An address can't be a stale DNS answer. torchrun can't take an IPv6 one.
        address = orders.first_host_address
        if address is None or ":" in address:
            address = pod.first_host_name(job)
        port = names.rendezvous_port(job.spec.port, orders.attempt)
        variables = environment.for_launch(job.spec, Launch.of(job, address, port))
    return Desired(
        attempt=orders.attempt,
        mode=orders.mode,
        grace_seconds=orders.grace_seconds,
        termination_grace_seconds=job.spec.termination_grace_seconds,
        period_seconds=orders.period_seconds,
        environment=variables,
        progress=job.spec.progress.to_json() if job.spec.progress else {},
        evidence=orders.evidence,
        checks=orders.checks,
        witnesses=tuple(map(str, orders.witnesses)),
    )
