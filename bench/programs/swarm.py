"""Thousands of agents in one process, which speak the real protocol over TLS.

Each stands for a host with eight ranks that steps once a second. It takes commands as JSON lines.
"""

import asyncio
import gc
import json
import random
import resource
import ssl
import sys
import time
from pathlib import Path

import aiohttp
import uvloop

RECORDED = Path(__file__).parents[2] / "tests" / "releases" / "0.1.0"
TRAINING = json.loads((RECORDED / "report-training.json").read_text())
TRAINING["launcher"]["run"]["ranks"] *= 8
EVIDENCE = json.loads((RECORDED / "report-evidence.json").read_text())["launcher"]["run"][
    "evidence"
]
EVIDENCE["logs"] = ["step 1180 loss 2.3100 lr 3.0e-04 tokens/s 41000 grad norm 0.98"] * 30
SERVER_NAME = "gangkeeper.gangkeeper-system.svc"
ADDRESSES = 250


class Agent:
    def __init__(self, job, token):
        self.job, self.token = job, token
        self.socket = self.server = self.attempt = self.desired = self.has_crashed = None
        self.is_busy, self.launched_at, self.told_at = False, 0.0, {}

    async def run(self, swarm, session):
        delay = 0.1
        while True:
            try:
                self.server, headers = swarm.leader, {"Authorization": f"Bearer {self.token}"}
                async with asyncio.timeout(10):
                    socket = await session.ws_connect(
                        f"https://{self.server}:8080/agent",
                        headers=headers,
                        server_hostname=SERVER_NAME,
                    )
                delay, beating = 0.1, asyncio.create_task(self.beat(socket))
                try:
                    async for message in socket:
                        self.socket = socket
                        await self.obey(json.loads(message.data))
                finally:
                    beating.cancel()
            except (aiohttp.ClientError, OSError, TypeError):
                pass
            self.socket = None
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, 2)

    async def beat(self, socket):
        await asyncio.sleep(random.uniform(0, 2))
        for count in range(sys.maxsize):
            if self.socket is socket and not socket.closed:
                await self.report()
                if count % 5 == 0:
                    await socket.ping()
            await asyncio.sleep(2)

    async def obey(self, desired):
        before, self.desired = self.desired, desired
        self.told_at.setdefault((desired["attempt"], desired["mode"]), time.monotonic())
        if desired["mode"] == "Run" and desired["attempt"] != self.attempt:
            self.attempt, self.launched_at, self.has_crashed = (
                desired["attempt"],
                time.time(),
                False,
            )
        self.is_busy = (
            self.attempt is not None and desired["mode"] in ("Run", "Hold") and not self.has_crashed
        )
        if before is None or any(before[k] != desired[k] for k in ("attempt", "mode", "evidence")):
            await self.report()

    async def report(self):
        age, name = time.time() - self.launched_at, self.desired["evidence"]
        run = self.attempt is not None and {
            **TRAINING["launcher"]["run"],
            "attempt": self.attempt,
            "step": int(time.time()) % 10**6,
            "firstStep": int(self.launched_at) % 10**6,
            "startAge": age,
            "firstStepAge": age,
            "evidence": name and {**EVIDENCE, "name": name},
            **({"exitCode": 1, "failure": {"exitCode": 1, "age": 0}} if self.has_crashed else {}),
        }
        state = {"seen": self.desired["attempt"], "busy": self.is_busy, "run": run or None}
        message = {**TRAINING, "launcher": {**TRAINING["launcher"], **state}}
        await self.socket.send_str(json.dumps(message, separators=(",", ":")))


class Swarm:
    def __init__(self):
        self.agents, self.tasks, self.leader = [], [], None

    async def start(self, authority, tokens):
        tls = ssl.create_default_context(cadata=authority)
        sessions = [
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls, limit=0, local_addr=(f"10.73.0.{i + 1}", 0))
            )
            for i in range(ADDRESSES)
        ]
        self.agents = [Agent(*each) for each in tokens]
        for index, agent in enumerate(self.agents):
            self.tasks.append(asyncio.create_task(agent.run(self, sessions[index % ADDRESSES])))

    async def follow(self, leader):
        """What the Service does for real sidecars."""
        self.leader = leader

    async def count(self):
        """Those that run, and that the leader has spoken to."""
        return sum(bool(a.socket and a.server == self.leader and a.is_busy) for a in self.agents)

    async def crash(self, job):
        """Returns the seconds from the crash until the last host is told to run again."""
        gang, began = [each for each in self.agents if each.job == job], time.monotonic()
        gang[-1].has_crashed, gang[-1].is_busy, wanted = True, False, (gang[0].attempt + 1, "Run")
        await gang[-1].report()
        while not all(wanted in each.told_at for each in gang):
            await asyncio.sleep(0.2)
        return max(each.told_at[wanted] for each in gang) - began


async def main():
    swarm = Swarm()
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        print(json.dumps(await getattr(swarm, name)(*arguments)), flush=True)


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
gc.set_threshold(200_000, 50, 50)
uvloop.run(main())
