"""Samples a rank's collective counters, and whom it is waiting for."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time

from gangkeeper import slot
from gangkeeper.probe import frames
from gangkeeper.probe.wait_share import WaitShare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from gangkeeper.probe.rank import Rank

_RECORDERS = {"gloo": "_dump_fr_trace_json", "nccl": "_dump_nccl_trace_json"}
_IDLE_CPU_SECONDS = 0.02
_MAX_GROUPS = 128
_LONG_WAIT_SAMPLES = 8


class Sampler:
    def __init__(self, c10d: Any) -> None:
        self._c10d = c10d
        self._world = c10d._world
        self._keys: dict[tuple[int, str], str] = {}
        self._counters: object = ({}, {"gloo": {}, "nccl": {}})
        self._position: object = None
        self._cpu_seconds = 0.0
        self._waits = 0
        self._wait_share = WaitShare()

    @property
    def _nccl_blocks(self) -> bool:
        names = ("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT")
        return any(os.environ.get(name, "0")[:1] in tuple("1yYtT") for name in names)

    def __call__(self, rank: Rank) -> None:
        if not rank.facts.get("member"):
            return  # A forked helper inherits its parent's groups, and must not touch them.
        rank.facts["waiting"] = False  # In case what follows fails.
        sequences = self._read_sequences()
        recorded = {backend: _read_recorder(name) for backend, name in _RECORDERS.items()}
        groups = {self._key(group): count for group, count in sequences.items()}
        moved, self._counters = (groups, recorded) != self._counters, (groups, recorded)
        if moved:
            # It moved at some time since the last sample. A step in between is the best guess.
            stepped_at = rank.cells[slot.STEPPED_AT]
            is_recent = stepped_at > rank.cells[slot.SAMPLED_AT]
            rank.cells[slot.ADVANCED_AT] = stepped_at if is_recent else time.monotonic()
            rank.cells[slot.ADVANCES] += 1
            rank.facts["groups"] = groups
            if (world := self._world.default_pg) is not None:
                rank.facts.update(rank=world.rank(), world=world.size())

        frame = frames.innermost()
        if frame is None:
            return
        earlier, self._position = self._position, (frame.f_code, frame.f_lasti)
        earlier_cpu, self._cpu_seconds = self._cpu_seconds, time.process_time()
        pending = {
            backend: {index: counts for index, counts in statuses.items() if counts[0] > counts[1]}
            for backend, statuses in recorded.items()
        }
        if self._nccl_blocks:
            pending["nccl"] = {}  # No watchdog runs then, so none is ever seen to complete.
        surely = frames.is_in_c10d(frame) or bool(pending["nccl"])
        # Gloo's collectives finish out of order, so its last completed one may stay behind for
        # good, and it records no sends. But a rank that waits for gloo sleeps, in a known place.
        perhaps = frames.is_at_wait(frame) or bool(
            pending["gloo"] and frames.may_hide_a_wait(frame)
        )
        asleep = self._cpu_seconds - earlier_cpu < _IDLE_CPU_SECONDS
        rank.facts["waitShare"] = self._wait_share.add(surely or perhaps, rank.cells[slot.STEPS])
        # A rank that runs code is not waiting, even with a collective open.
        if not moved and self._position == earlier and (surely or (perhaps and asleep)):
            rank.facts.update(self._awaited(frame, sequences, pending), waiting=True)
            self._waits += 1
            if self._waits >= _LONG_WAIT_SAMPLES:
                rank.cells[slot.LONG_WAIT_AT] = time.monotonic()
        else:
            self._waits = 0

    def _read_sequences(self) -> dict[Any, int]:
        sequences = {}
        for group in list(self._world.pg_names)[:_MAX_GROUPS]:
            with contextlib.suppress(RuntimeError):  # Only gloo, NCCL and a few others count.
                sequences[group] = group._get_sequence_number_for_group()
        return sequences

    def _key(self, group: Any) -> str:
        """The same on all of a group's members, and on no other group."""
        known = (id(group), str(self._world.pg_names.get(group, "")))
        if known not in self._keys:
            members = self._world.pg_group_ranks.get(group)
            if not members:
                return known[1][:40]  # It is being made or destroyed.
            self._keys[known] = f"{known[1][:40]}@{min(members)}"
        return self._keys[known]

    def _awaited(
        self, frame: FrameType, sequences: dict[Any, int], pending: dict[str, dict[int, Any]]
    ) -> dict[str, Any]:
        """The peer of a send or receive, or by group the collective that has yet to finish."""
        if frames.is_in_c10d(frame) and "group" in frame.f_code.co_varnames:
            arguments = frame.f_locals
            group = arguments.get("group") or self._world.default_pg
            if frame.f_code.co_name in ("send", "recv"):
                return {"awaits": {}, "peer": self._peer(arguments, group)}
            if group in sequences and "new" not in frame.f_code.co_name:
                return {"awaits": {self._key(group): sequences[group]}, "peer": None}
        awaits = {}
        for backend, statuses in pending.items():
            # A recorder numbers its backend's groups in order of creation, destroyed ones too.
            configs = self._world.pg_backend_config
            made = [group for group in sequences if backend in configs.get(group, "")]
            for index, (enqueued, completed) in statuses.items():
                level = [group for group in made if sequences[group] == enqueued]
                matches = [group for group in made[index : index + 1] if group in level] or level
                if len(matches) == 1:
                    awaits[self._key(matches[0])] = completed + 1 if backend == "nccl" else enqueued
        return {"awaits": awaits, "peer": None}

    def _peer(self, arguments: dict[str, Any], group: Any) -> int | None:
        for side in ("src", "dst"):
            if isinstance(arguments.get(side), int):
                return int(arguments[side])
            if isinstance(arguments.get(f"group_{side}"), int):
                return int(self._c10d.get_global_rank(group, arguments[f"group_{side}"]))
        return None


def _read_recorder(name: str) -> dict[int, tuple[int, int]]:
    """The last enqueued and last completed collective of each group that has had one."""
    dump = getattr(sys.modules["torch"]._C._distributed_c10d, name, None)
    groups = json.loads(dump(False, False)).get("pg_status", {}) if dump else {}
    return {
        int(index): (
            int(status["last_enqueued_collective"]),
            max(0, int(status["last_completed_collective"])),
        )
        for index, status in groups.items()
    }
