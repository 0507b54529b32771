"""A job in plain words: how it stands, where its time went, and a timeline of its attempts."""

from rich.console import Console
from rich.text import Text

from gangkeeper_operator.api.base import printable, seconds_of, without_controls
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.api.status import Incident, Status

COLOURS = {"Succeeded": "bold green", "Running": "bold green", "Failed": "bold red"}
_BAR_WIDTH = 30


def show_ending(job: TrainingJob, seconds: float, console: Console) -> None:
    status = job.status
    show_goodput(status, console)
    show_timeline(status, console)
    ending = status.state if status.stage == "Finished" else "Interrupted"
    facts = [count(status.attempt + 1, "attempt"), count(status.restarts, "counted restart")]
    if status.step is not None:
        facts.append(f"step {status.step}")
    if failed := status.condition("Failed"):
        say(console, f"{failed.reason}: {failed.message}")
    headline = Text.assemble(f"{job.metadata.name}: ", (ending, COLOURS.get(ending, "bold yellow")))
    console.print(headline.append(f" after {duration(seconds)}; {', '.join(facts)}"))


def show_goodput(status: Status, console: Console) -> None:
    if (goodput := status.goodput) is None:
        return
    windows = "".join(f", {w.percent}% over {duration(w.seconds)}" for w in goodput.windows)
    say(console, f"Goodput: {goodput.percent}%" + (windows if status.stage != "Finished" else ""))
    causes = sorted(goodput.badput_seconds.items(), key=lambda each: -each[1])
    rows = [("productive", goodput.productive_seconds), *(each for each in causes if each[1])]
    total = sum(seconds for _, seconds in rows) or 1
    for cause, seconds in rows:
        bar = "#" * round(_BAR_WIDTH * seconds / total)
        console.print(Text(f"  {printable(cause):<15}{duration(seconds):>9}  {bar}".rstrip()))
    for name, seconds in (
        ("queued", goodput.queued_seconds),
        ("suspended", goodput.suspended_seconds),
    ):
        if seconds:
            console.print(Text(f"  {name:<15}{duration(seconds):>9}  (left out)"))


def show_timeline(status: Status, console: Console) -> None:
    if status.start_time is None:
        return
    start = seconds_of(status.start_time)

    def line(time: str, text: str) -> None:
        console.print(
            Text(f"  {duration(round(seconds_of(time) - start)):>9}  {printable(text, 2000)}")
        )

    say(console, f"Timeline, from {status.start_time}:")
    if left_out := status.incident_count - len(status.incidents):
        say(console, f"  ({count(left_out, 'earlier incident')})")
    for incident, later in zip(status.incidents, [*status.incidents[1:], None], strict=False):
        line(incident.detect_time, f"attempt {incident.attempt}: {describe(incident)}")
        if incident.resume_time and (later is None or incident.resume_time <= later.detect_time):
            line(incident.resume_time, "training again")
    if status.completion_time:
        line(status.completion_time, f"attempt {status.attempt}: {status.state}")


def describe(incident: Incident) -> str:
    step = "" if incident.step is None else f" at step {incident.step}"
    return f"{incident.reason}{step}: {incident.message}"


def say(console: Console, text: str, style: str = "") -> None:
    """As Text, so that nothing in a name or a message is read as markup."""
    console.print(Text(without_controls(text), style))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{round(seconds / 3600, 1):g} h"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
