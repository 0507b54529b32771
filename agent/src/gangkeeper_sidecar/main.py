"""`gangkeeper-sidecar` relays until it is told to stop. It can also `install` and `await NAME`."""

import os
import sys
from pathlib import Path

from gangkeeper import layout


def main() -> None:
    # Each mode imports only its own part: the trainer's start waits for the first two.
    if sys.argv[1:] == ["install"]:
        from gangkeeper_sidecar import install

        install.install(Path(os.environ[layout.SHARED_DIR]))
    elif sys.argv[1:2] == ["await"]:
        import asyncio

        from gangkeeper_sidecar import names

        asyncio.run(names.wait_for({sys.argv[2]: None}, patience_seconds=300))
    else:
        from gangkeeper_sidecar import relay

        shared, token = (Path(os.environ[each]) for each in (layout.SHARED_DIR, layout.TOKEN_FILE))
        relay.run(shared, os.environ[layout.OPERATOR_URL], token)


if __name__ == "__main__":
    main()
