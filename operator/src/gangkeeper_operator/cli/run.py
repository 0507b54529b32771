"""`gangkeeper run`."""

import logging
import sys
import time
from pathlib import Path

from rich.console import Console

from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.cli import documents, summary
from gangkeeper_operator.local import container, runner


def run(
    job: TrainingJob, output: str | None, evidence_dir: Path | None, metrics_port: int | None
) -> int:
    logging.basicConfig(format="[gangkeeper] %(message)s")
    logging.getLogger("gangkeeper_operator").setLevel(logging.INFO)
    _warn_of_what_is_left_out(job)
    started = time.monotonic()
    try:
        outcome = runner.run(job, evidence_dir, metrics_port)
    except container.CannotRunHereError as error:
        raise documents.BadInputError(str(error)) from None

    console = Console(stderr=output is not None, soft_wrap=True)
    summary.show_ending(outcome.job, time.monotonic() - started, console)
    if output is not None:
        sys.stdout.write(documents.write([outcome.job.to_json()], output))
    if outcome.interrupted_by and outcome.job.status.stage != "Finished":
        return 128 + outcome.interrupted_by
    return 0 if outcome.job.status.state == "Succeeded" else 1


def _warn_of_what_is_left_out(job: TrainingJob) -> None:
    pod, trainer = job.spec.template.spec, job.spec.trainer
    others = [each for each in (pod.init_containers or []) + pod.containers if each is not trainer]
    left_out = [f"container {each.name!r}" for each in others]
    left_out += [field for field in ("volumeMounts", "envFrom") if trainer.to_json().get(field)]
    left_out += ["suspend"] * job.spec.suspend
    if left_out:
        logging.getLogger(__name__).warning("left out on this machine: %s", ", ".join(left_out))
