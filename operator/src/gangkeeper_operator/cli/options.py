"""Flags that several commands share."""

import enum
from typing import Annotated

import typer


class Format(enum.StrEnum):
    JSON = "json"
    YAML = "yaml"


def _job_names(ctx: typer.Context, incomplete: str) -> list[str]:
    from gangkeeper_operator.cli.cluster import job

    given = {k: v for each in (ctx.find_root(), ctx) for k, v in each.params.items() if v}
    names = job.names(given.get("namespace"), given.get("context"), given.get("kubeconfig"))
    return [name for name in names if name.startswith(incomplete)]


File = Annotated[str, typer.Argument(metavar="FILE", help="A manifest, or - for stdin.")]
Job = Annotated[
    str, typer.Argument(metavar="JOB", help="The TrainingJob's name.", autocompletion=_job_names)
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")
]
Kubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG, or ~/.kube/config.")
]
Output = Annotated[
    Format | None, typer.Option("--output", "-o", help="Print the object, in place of words.")
]
Manifests = Annotated[Format, typer.Option("--output", "-o", help="In JSON, several are a List.")]
