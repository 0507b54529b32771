"""`gangkeeper-sidecar` relays until it is told to stop. `gangkeeper-sidecar install` installs."""

import os
import sys
from pathlib import Path

from gangkeeper import layout


def main() -> None:
    shared = Path(os.environ[layout.SHARED_DIR])
    # Each mode imports only its own part: the trainer's start waits for `install`.
    if sys.argv[1:] == ["install"]:
        from gangkeeper_sidecar import install

        install.install(shared)
    else:
        from gangkeeper_sidecar import relay

        relay.run(shared, os.environ[layout.OPERATOR_URL], Path(os.environ[layout.TOKEN_FILE]))


if __name__ == "__main__":
    main()
