"""Thousands of agents in one process, which speak the real protocol over TLS.

Each stands for a host with eight ranks that steps once a second. It takes commands as JSON lines.
"""

import asyncio
import functools
import gc
import json
import random
import resource
import ssl
import sys
import time
from pathlib import Path

import msgspec
import uvloop
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from gangkeeper import layout
from gangkeeper_operator.hub.tls import Stream

RECORDED = Path(__file__).parents[2] / "tests" / "releases" / "0.1.0"
TRAINING = json.loads((RECORDED / "report-training.json").read_text())
TRAINING["launcher"]["run"]["ranks"] *= 8
EVIDENCE = json.loads((RECORDED / "report-evidence.json").read_text())["launcher"]["run"][
    "evidence"
]
EVIDENCE["logs"] = ["step 1180 loss 2.3100 lr 3.0e-04 tokens/s 41000 grad norm 0.98"] * 30
SERVER_NAME = "gangkeeper.gangkeeper-system.svc"
ADDRESSES = 250


URI = parse_uri(f"wss://{SERVER_NAME}:8080/agent")


class Connection(Stream):
    def __init__(self, agent, tls):
        super().__init__(tls, SERVER_NAME)
        self.agent, self.socket = agent, ClientProtocol(URI)
        self.is_open, self.is_closed = asyncio.Event(), asyncio.Event()

    def opened(self):
        request = self.socket.connect()
        request.headers["Authorization"] = f"Bearer {self.agent.token}"
        self.socket.send_request(request)
        self.flush()

    def received(self, data):
        self.socket.receive_data(data)
        for event in self.socket.events_received():
            if not isinstance(event, Frame):
                self.is_open.set()
            elif event.opcode is Opcode.TEXT:
                if self.agent.connection is not self:
                    self.agent.connection, self.agent.connected_at = self, time.monotonic()
                self.agent.obey(msgspec.json.decode(event.data))
        if self.socket.close_expected() or self.socket.handshake_exc:
            self.transport.abort()

    def flush(self):
        self.write(b"".join(self.socket.data_to_send()))

    def connection_lost(self, exc):
        self.is_open.set()
        self.is_closed.set()
        self.socket.parser.close()  # A cycle, and this process has no time to collect garbage.


class Agent:
    def __init__(self, job, token):
        self.job, self.token = job, token
        self.connection = self.server = self.attempt = self.desired = self.has_crashed = None
        self.is_busy, self.launched_at, self.told_at, self.beats = False, 0.0, {}, 0

    async def run(self, swarm, address):
        """It retries as a real sidecar does."""
        loop, delay = asyncio.get_running_loop(), 0.1
        loop.call_later(random.uniform(0, 2), self.beat)
        while True:
            self.server, transport = swarm.leader, None
            try:
                if self.server is None:  # As a Service with no endpoint does.
                    raise ConnectionRefusedError
                async with asyncio.timeout(10):
                    transport, connection = await loop.create_connection(
                        lambda: Connection(self, swarm.tls),
                        self.server,
                        8080,
                        local_addr=(address, 0),
                    )
                    await connection.is_open.wait()
                await connection.is_closed.wait()
            except OSError:
                if transport:
                    transport.abort()
            delay, self.connection = 0.1 if self.connection else delay, None
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, 2)

    def beat(self):
        asyncio.get_running_loop().call_later(2, self.beat)
        if self.connection and not self.connection.transport.is_closing():
            self.report()
            self.beats += 1
            if self.beats % 5 == 0:
                self.connection.socket.send_ping(b"ping")
                self.connection.flush()

    def obey(self, desired):
        before, self.desired = self.desired, desired
        self.told_at.setdefault((desired["attempt"], desired["mode"]), time.monotonic())
        if desired["mode"] == "Run" and desired["attempt"] != self.attempt:
            self.attempt, self.launched_at = desired["attempt"], time.time()
            self.has_crashed = False
        is_told_to_run = self.attempt is not None and desired["mode"] in ("Run", "Hold")
        self.is_busy = is_told_to_run and not self.has_crashed
        if before is None or any(before[k] != desired[k] for k in ("attempt", "mode", "evidence")):
            self.report()

    def report(self):
        now, wanted = int(time.time()), self.desired
        state = (
            self.attempt,
            wanted["attempt"],
            wanted["evidence"],
            self.is_busy,
            self.has_crashed,
        )
        self.connection.socket.send_text(message(now, int(self.launched_at), *state))
        self.connection.flush()


@functools.lru_cache(64)
def message(now, launched_at, attempt, seen, evidence, is_busy, has_crashed):
    run = attempt is not None and {
        **TRAINING["launcher"]["run"],
        "attempt": attempt,
        "step": now % 10**6,
        "firstStep": launched_at % 10**6,
        "startAge": now - launched_at,
        "firstStepAge": now - launched_at,
        "evidence": evidence and {**EVIDENCE, "name": evidence},
        **({"exitCode": 1, "failure": {"exitCode": 1, "age": 0}} if has_crashed else {}),
    }
    state = {"seen": seen, "busy": is_busy, "run": run or None}
    return msgspec.json.encode({**TRAINING, "launcher": {**TRAINING["launcher"], **state}})


class Swarm:
    def __init__(self):
        self.agents, self.tasks, self.leader = [], [], None
        # Checking the certificate would cost only this process, which shares the machine.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        self.tls.set_ecdh_curve(layout.TLS_CURVE)

    async def start(self, tokens):
        self.agents = [Agent(*each) for each in tokens]
        for index, agent in enumerate(self.agents):
            address = f"10.73.0.{index % ADDRESSES + 1}"
            self.tasks.append(asyncio.create_task(agent.run(self, address)))

    async def follow(self, leader):
        """What the Service does for real sidecars."""
        self.leader = leader

    async def count(self):
        """Those that run, and that the leader has spoken to."""
        return sum(
            bool(a.connection and a.server == self.leader and a.is_busy) for a in self.agents
        )

    async def arrivals(self):
        times = [each.connected_at for each in self.agents]
        return min(times), max(times)

    async def crash(self, job):
        """Returns the seconds from the crash until the last host is told to run again."""
        gang, began = [each for each in self.agents if each.job == job], time.monotonic()
        gang[-1].has_crashed, gang[-1].is_busy, wanted = True, False, (gang[0].attempt + 1, "Run")
        gang[-1].report()
        while not all(wanted in each.told_at for each in gang):
            await asyncio.sleep(0.2)
        return max(each.told_at[wanted] for each in gang) - began


async def main():
    swarm = Swarm()
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        print(json.dumps(await getattr(swarm, name)(*arguments)), flush=True)


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
gc.disable()
uvloop.run(main())
