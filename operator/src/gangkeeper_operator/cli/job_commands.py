"""The commands for a job on a cluster, and their flags."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from gangkeeper_operator.cli import errors
from gangkeeper_operator.cli.options import Context, Job, Kubeconfig, Namespace, Output

if TYPE_CHECKING:
    from gangkeeper_operator.cli.cluster.job import RemoteJob


def status(
    job: Job,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Until the job ends.")] = False,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show a job's hosts, goodput and attempts."""
    from gangkeeper_operator.cli.cluster import status

    with _reach(job, namespace, context, kubeconfig) as remote:
        (status.watch if watch else status.show)(remote, output)


def why(
    job: Job,
    incident: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Its number in `status`. Default: the latest."),
    ] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Explain an incident, and what it cost."""
    from gangkeeper_operator.cli.cluster import why

    with _reach(job, namespace, context, kubeconfig) as remote:
        why.show(remote, incident, output)


def logs(
    job: Job,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Across restarts, until the job ends.")
    ] = False,
    host: Annotated[
        list[int] | None, typer.Option(metavar="N", min=0, help="Only this host. May be repeated.")
    ] = None,
    tail: Annotated[
        int, typer.Option(metavar="LINES", min=-1, help="Of each host's log so far; -1 is all.")
    ] = -1,
    container: Annotated[
        str | None, typer.Option("--container", "-c", metavar="NAME", help="Default: the trainer.")
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print the hosts' output."""
    from gangkeeper_operator.cli.cluster import logs

    with _reach(job, namespace, context, kubeconfig) as remote:
        logs.show(remote, host or [], container, tail, follow=follow)


def restart(
    job: Job,
    replace_host: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Give this host a new pod, on another node."),
    ] = None,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Restart the gang, without counting it."""
    from gangkeeper_operator.cli.cluster import edits

    with _reach(job, namespace, context, kubeconfig) as remote:
        edits.restart(remote, replace_host, output)


def hold(
    job: Job,
    duration: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 30m or 1h. 0 ends a hold.")
    ],
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Hold back automatic restarts, for debugging."""
    from gangkeeper_operator.cli.cluster import edits

    with errors.reported("--for"):
        seconds = edits.hold_seconds(duration)
    with _reach(job, namespace, context, kubeconfig) as remote:
        edits.hold(remote, seconds, output)


def suspend(
    job: Job,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Stop the gang and free its nodes."""
    from gangkeeper_operator.cli.cluster import edits

    with _reach(job, namespace, context, kubeconfig) as remote:
        edits.set_suspended(remote, True, output)


def resume(
    job: Job,
    output: Output = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Start a suspended job again."""
    from gangkeeper_operator.cli.cluster import edits

    with _reach(job, namespace, context, kubeconfig) as remote:
        edits.set_suspended(remote, False, output)


@contextlib.contextmanager
def _reach(
    job: str, namespace: str | None, context: str | None, kubeconfig: str | None
) -> Iterator["RemoteJob"]:
    from gangkeeper_operator.cli.cluster.connection import Connection
    from gangkeeper_operator.cli.cluster.job import RemoteJob, name_in

    with errors.reported():
        name = name_in(job)
        yield RemoteJob(Connection(namespace, context, kubeconfig), name)


ALL = (status, why, logs, restart, hold, suspend, resume)
