"""Keep a cluster running between test runs."""

import argparse
import os
import sys

from e2e.harness import lifecycle, release
from e2e.harness.progress import show_progress
from e2e.harness.shell import HarnessError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m e2e.harness", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("up", help="start a cluster and leave it running")
    install = actions.add_parser(
        "install", help="build the image, and install or upgrade the chart"
    )
    install.add_argument("--no-wait", action="store_true", help="don't wait for the operator")
    run = actions.add_parser("run", help="run a command in the cluster's network, such as kubectl")
    run.add_argument("program")
    run.add_argument("arguments", nargs=argparse.REMAINDER)
    actions.add_parser("down", help="stop the cluster, or clean up after a killed run")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    show_progress()
    try:
        match options.action:
            case "up":
                lifecycle.up()
            case "install":
                release.install(lifecycle.attach(), wait=not options.no_wait)
            case "run":
                # From argv, because argparse would drop a `--` that the command needs.
                command = lifecycle.attach().command(*sys.argv[2:])
                os.execvp(command[0], command)
            case "down":
                lifecycle.down()
    except HarnessError as error:
        sys.exit("\n".join([str(error), *getattr(error, "__notes__", [])]))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
