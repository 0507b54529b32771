"""What `gangkeeper run` prints at the end."""

from rich.console import Console
from rich.text import Text

from gangkeeper_operator.api.job import TrainingJob

_COLOURS = {"Succeeded": "bold green", "Failed": "bold red", "Interrupted": "bold yellow"}


def show(job: TrainingJob, seconds: float, console: Console) -> None:
    status = job.status
    ending = status.state if status.stage == "Finished" else "Interrupted"
    facts = [_count(status.attempt + 1, "attempt"), _count(status.restarts, "counted restart")]
    if status.step is not None:
        facts.append(f"step {status.step}")
    # Text objects, so that nothing in a name or a message is read as markup.
    headline = Text.assemble(f"{job.metadata.name}: ", (ending, _COLOURS[ending]))
    console.print(headline.append(f" after {seconds:.1f} s; {', '.join(facts)}"))
    for incident in status.incidents:
        step = "" if incident.step is None else f" at step {incident.step}"
        what = f"{incident.reason}{step}: {incident.message}"
        console.print(Text(f"  attempt {incident.attempt}: {what}"))
    if failed := status.condition("Failed"):
        console.print(Text(f"  {failed.reason}: {failed.message}"))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
