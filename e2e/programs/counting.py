"""A gang without torch whose "weights" depend on every host's part of every step.

It trains until the step in the file `last-step`. Host 1 hangs when it finds the file `hang`, and
takes its time to stop.
"""

import hashlib
import json
import os
import signal
import socket
import time
from pathlib import Path


def mix(weights, step, part):
    return hashlib.sha256(f"{weights} {step} {part}".encode()).hexdigest()


def undisturbed(steps):
    weights = ""
    for step in range(1, steps + 1):
        weights = mix(weights, step, mix(weights, step, 1))
    return weights


def train(folder):
    import gangkeeper

    host, address = (
        int(os.environ["RANK"]),
        (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])),
    )
    saved = folder / "checkpoint"
    step, weights = json.loads(saved.read_text()) if saved.exists() else (0, "")
    if host == 0:
        peer = socket.create_server(("", address[1])).accept()[0]
    else:
        while (peer := socket.socket()).connect_ex(address):
            time.sleep(0.1)
    lines = peer.makefile("rw", buffering=1)
    while step < int((folder / "last-step").read_text()):
        step += 1
        time.sleep(0.1)
        if host == 1 and (folder / "hang").exists():
            (folder / "hang").unlink()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(3600)
        if host == 1:
            print(mix(weights, step, 1), file=lines, flush=True)
            weights = next(lines).strip()
        else:
            weights = mix(weights, step, next(lines).strip())
            print(weights, file=lines, flush=True)
        gangkeeper.step(step)
        if host == 0 and step % 10 == 0:
            (folder / "draft").write_text(json.dumps([step, weights]))
            (folder / "draft").replace(saved)
    print(f"final weights {weights}")


if __name__ == "__main__":
    train(Path("/shared"))
