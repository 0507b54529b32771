"""A trainer without torch. Each host prints its attempt, then does as its arguments say.

An argument is ATTEMPT:HOST:ACTION, with * for any. The first that matches wins. An action is an
exit code or `wait`, which exits with 0 on SIGTERM, as a trainer that saves and leaves does.
"""

import os
import signal
import sys

attempt, host = os.environ["GANGKEEPER_ATTEMPT"], os.environ["GANGKEEPER_HOST"]
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print(f"attempt {attempt} on port {os.environ['MASTER_PORT']}")
rules = (argument.split(":") for argument in sys.argv[1:])
action = next(do for a, h, do in rules if a in ("*", attempt) and h in ("*", host))
while action == "wait":
    signal.pause()
sys.exit(int(action))
