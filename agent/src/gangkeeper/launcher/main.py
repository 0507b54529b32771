"""The launcher's loop: brings this host to the state that the operator wants.

Without a sidecar or an operator it changes nothing, so their trouble never harms a job.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import time
import traceback
from typing import Any

from gangkeeper import layout, linux
from gangkeeper.launcher import environment
from gangkeeper.launcher.attempt import Attempt
from gangkeeper.launcher.link import Link

_TICK_SECONDS = 0.5
_STOPPING_TICK_SECONDS = 0.05
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_FORWARDED_SIGNALS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


def main(command: list[str]) -> int:
    linux.adopt_orphans()
    linux.take_agent_name()
    return Launcher(command).run()


class Launcher:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._variables = environment.of_container()
        self._link = Link(os.path.join(self._variables[layout.SHARED_DIR], layout.SOCKET))
        self._desired: dict[str, Any] = {"attempt": -1, "mode": "Wait", "periodSeconds": 2}
        self._attempt: Attempt | None = None
        self._terminating = False
        self._report_due = 0.0
        self._reported: object = None
        self._has_shown_error = False
        self._signals = _signal_pipe()

    @property
    def _busy(self) -> bool:
        return self._attempt is not None and not self._attempt.family.is_gone

    def run(self) -> int:
        while True:
            if self._link.connect():
                self._report_due = 0.0
            for message in self._link.receive():
                self._accept(message)
            self._handle_signals()
            self._converge()
            self._report()
            if not self._busy and (self._terminating or self._desired["mode"] == "Exit"):
                return self._final_exit_code()
            self._wait()

    def _accept(self, message: dict[str, Any]) -> None:
        if message.get("type") != "desired":
            return
        # Attempts only go forward, whatever a deposed operator says.
        if message["attempt"] >= self._desired["attempt"] or message["mode"] == "Exit":
            self._desired = message

    def _handle_signals(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for signum in os.read(self._signals, 256):
                if signum in _ENDING_SIGNALS:
                    self._terminating = True
                    if self._attempt is not None:
                        grace = self._desired["terminationGraceSeconds"]
                        self._attempt.stop(grace, signal.Signals(signum))
                elif signum in _FORWARDED_SIGNALS and self._attempt is not None:
                    self._attempt.family.send_signal(signum)

    def _converge(self) -> None:
        desired, attempt = self._desired, self._attempt
        should_run = desired["mode"] == "Run"
        if attempt is not None and self._busy:
            attempt.family.reap()
            outdated = not should_run or attempt.number != desired["attempt"]
            # As in any container, what the command leaves behind ends with it. A pod that is
            # being deleted keeps its own grace period, unless the gang has gone on without it.
            finished = attempt.family.exit_code is not None
            if desired["mode"] == "Exit" or (not self._terminating and (outdated or finished)):
                attempt.stop(desired["graceSeconds"])
            attempt.family.press_stop()
        is_new = attempt is None or attempt.number < desired["attempt"]
        if should_run and is_new and not self._busy and not self._terminating:
            if attempt is not None:
                attempt.discard()
            variables = {**self._variables, **desired["environment"]}
            self._attempt = Attempt(desired["attempt"], self._command, variables)

    def _report(self) -> None:
        now = time.monotonic()
        state = {
            "seen": self._desired["attempt"],
            "busy": self._busy,
            "terminating": self._terminating,
        }
        run = self._observe(now)
        # The operator hears of a change in these at once, and of the rest with each heartbeat.
        news = (
            tuple(state.values()),
            run and (run["attempt"], run["exitCode"], run["step"] is None, run["failure"] is None),
        )
        is_due = now >= self._report_due or news != self._reported
        if is_due and self._link.send({**state, "run": run}):
            self._report_due, self._reported = now + self._desired["periodSeconds"], news
        self._link.flush()

    def _observe(self, now: float) -> dict[str, Any] | None:
        if self._attempt is None:
            return None
        try:
            return self._attempt.observe(now)
        except Exception:
            # A fault in watching must not end the job. Without ages, the operator judges nothing.
            if not self._has_shown_error:
                self._has_shown_error = True
                print(f"gangkeeper: {traceback.format_exc()}", file=sys.stderr)
            code = self._attempt.own_exit_code
            return {
                "attempt": self._attempt.number,
                "exitCode": code,
                "step": None,
                "failure": None,
            }

    def _wait(self) -> None:
        stopping = self._busy and self._attempt is not None and self._attempt.family.is_stopping
        timeout = _STOPPING_TICK_SECONDS if stopping else _TICK_SECONDS
        until_due = self._report_due - time.monotonic()
        sources = [self._signals]
        if self._link.socket is not None:
            sources.append(self._link.socket.fileno())
        select.select(sources, [], [], min(timeout, until_due) if until_due > 0 else timeout)

    def _final_exit_code(self) -> int:
        """Never 0 unless the command succeeded by itself."""
        attempt = self._attempt
        if attempt is not None and (attempt.own_exit_code == 0 or attempt.family.exit_code):
            return attempt.family.exit_code or 0
        return 128 + signal.SIGTERM


def _signal_pipe() -> int:
    """A pipe that yields one byte, the number, for each signal that the launcher handles."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for signum in (signal.SIGCHLD, *_ENDING_SIGNALS, *_FORWARDED_SIGNALS):
        signal.signal(signum, lambda *_: None)
    return reader
