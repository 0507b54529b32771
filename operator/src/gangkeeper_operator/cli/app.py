"""The commands and their flags. Each imports what it needs, so that --help is quick."""

import contextlib
import enum
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Keeps multi-host training jobs moving.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Format(enum.StrEnum):
    JSON = "json"
    YAML = "yaml"


File = Annotated[
    str, typer.Argument(metavar="FILE", help="A TrainingJob manifest, or - for stdin.")
]


@app.command()
def run(
    file: File,
    output: Annotated[
        Format | None, typer.Option("--output", "-o", help="Print the final object on stdout.")
    ] = None,
    evidence_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep each incident's stacks and last log lines here."),
    ] = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=0, max=65535, help="Serve /metrics on localhost. 0 picks a port."
        ),
    ] = None,
) -> None:
    """Run a TrainingJob on this machine, with hosts as processes.

    Exits with 0 if it succeeded, 1 if it failed, and 2 for bad input.
    """
    if sys.platform != "linux":
        typer.echo("gangkeeper run needs Linux, to keep track of a host's processes", err=True)
        raise typer.Exit(2)
    from gangkeeper_operator.cli import manifest, run

    with _reporting_bad_input(file):
        raise typer.Exit(run.run(manifest.load(file), output, evidence_dir, metrics_port))


@app.command()
def render(
    file: File,
    output: Annotated[Format, typer.Option("--output", "-o", help="JSON is a List.")] = Format.YAML,
    sidecar_image: Annotated[
        str | None, typer.Option(help="The image that your installation uses.")
    ] = None,
) -> None:
    """Print the Service and Pods that the operator would create."""
    from gangkeeper_operator.cli import manifest, render

    with _reporting_bad_input(file):
        job = manifest.load(file)
    sys.stdout.write(render.render(job, output, sidecar_image))


@contextlib.contextmanager
def _reporting_bad_input(file: str) -> Iterator[None]:
    from gangkeeper_operator.api.base import printable
    from gangkeeper_operator.cli.documents import BadInputError

    try:
        yield
    except BadInputError as error:
        for problem in error.args:
            typer.echo(printable(f"{'stdin' if file == '-' else file}: {problem}", 2000), err=True)
        raise typer.Exit(2) from None


def main() -> None:
    app(prog_name="gangkeeper")
