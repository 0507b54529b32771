"""`gangkeeper run`."""

import contextlib
import logging
import sys
import time
from pathlib import Path

from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.api.status import Status
from gangkeeper_operator.cli import documents, rehearsal, summary, terminal
from gangkeeper_operator.cli.errors import BadInputError
from gangkeeper_operator.local import container, runner
from gangkeeper_operator.local.rehearsal import Plan

log = logging.getLogger(__name__)


class _Screen(terminal.Screen):
    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # Training goes on though nobody reads.
            super().write(text)


def run(
    job: TrainingJob,
    output: str | None,
    fault: Plan | None,
    evidence_dir: Path | None,
    metrics_port: int | None,
) -> int:
    screen, started = _Screen(sys.stderr), time.monotonic()
    handler = logging.StreamHandler(screen)
    logging.basicConfig(format="[gangkeeper] %(message)s", handlers=[handler])
    logging.getLogger("gangkeeper_operator").setLevel(logging.INFO)
    _warn_of_what_is_left_out(job)
    if fault:
        log.info("rehearsal: %s", rehearsal.announce(fault, job))

    def show_progress(status: Status) -> None:
        screen.show_progress(f"[{time.monotonic() - started:.0f} s] {_progress(status)}")

    options = runner.Options(evidence_dir, metrics_port, fault, screen.show_output, show_progress)
    try:
        outcome = runner.run(job, options)
    except container.CannotRunHereError as error:
        raise BadInputError(str(error)) from None
    finally:
        screen.show_progress("")

    lines = [*summary.goodput(outcome.job.status), *summary.timeline(outcome.job.status)]
    lines += rehearsal.report(outcome.findings, outcome.job) if outcome.findings else []
    lines += summary.ending(outcome.job, time.monotonic() - started)
    terminal.show(lines, stderr=output is not None)
    if output is not None:
        sys.stdout.write(documents.write([outcome.job.to_json()], output))
    if outcome.interrupted_by and outcome.job.status.stage != "Finished":
        return 128 + outcome.interrupted_by
    return 0 if outcome.job.status.state == "Succeeded" else 1


def _progress(status: Status) -> str:
    facts = [status.state, f"attempt {status.attempt}"]
    facts += [] if status.step is None else [f"step {status.step}"]
    facts += [f"goodput {status.goodput.percent}%"] if status.goodput else []
    known = status.condition("Progressing")
    is_waiting = known and known.status != "True" and status.stage == "Launched"
    return ", ".join(facts) + (f"; {known.message}" if known and is_waiting else "")


def _warn_of_what_is_left_out(job: TrainingJob) -> None:
    pod, trainer = job.spec.template.spec, job.spec.trainer
    others = [each for each in (pod.init_containers or []) + pod.containers if each is not trainer]
    left_out = [f"container {each.name!r}" for each in others]
    left_out += [field for field in ("volumeMounts", "envFrom") if trainer.to_json().get(field)]
    left_out += ["suspend"] * job.spec.suspend
    if left_out:
        log.warning("left out on this machine: %s", ", ".join(left_out))
