"""What the operator knows of the nodes, and how far it believes that one is down."""

import dataclasses
import math
from typing import NamedTuple

from gangkeeper_operator.api import tpu
from gangkeeper_operator.api.base import Json
from gangkeeper_operator.driver import clock
from gangkeeper_operator.gang.observations import Pod
from gangkeeper_operator.kube import projection

# Kubelets back off from an API server that was away, and their nodes stay NotReady meanwhile.
DOUBT_SECONDS = 300
# Where Kubernetes' own node controller suspects itself, and holds back its evictions.
_MASS_COUNT, _MASS_SHARE = 3, 0.55


class _Node(NamedTuple):
    has_notice: bool
    pool: str | None


class Nodes:
    def __init__(self) -> None:
        self._known: dict[str, _Node] = {}
        self._down: set[str] = set()
        self._doubted_until = -math.inf
        self._are_most_down = False

    def see(self, body: Json, *, deleted: bool) -> None:
        metadata = body["metadata"]
        name = metadata["name"]
        if deleted:
            self.forget({name})
            return
        conditions = (body.get("status") or {}).get("conditions") or []
        is_down = any(each["type"] == "Ready" and each["status"] != "True" for each in conditions)
        (self._down.add if is_down else self._down.discard)(name)
        taints = (body.get("spec") or {}).get("taints") or []
        self._known[name] = _Node(
            has_notice=any(each["key"] == projection.NOTICE_TAINT for each in taints),
            pool=(metadata.get("labels") or {}).get(tpu.NODE_POOL_LABEL),
        )
        self._count()

    def names(self) -> set[str]:
        return set(self._known)

    def forget(self, names: set[str]) -> None:
        for name in names:
            self._known.pop(name, None)
        self._down -= names
        self._count()

    def doubt(self) -> None:
        """The control plane is in trouble, so that healthy nodes will be marked as down."""
        self._doubted_until = clock.now() + DOUBT_SECONDS

    def place(self, pod: Pod, *, wants_pool: bool) -> Pod:
        """The pod, with what its node has to add."""
        node = self._known.get(pod.node or "")
        is_down = pod.node in self._down and clock.now() >= self._doubted_until
        if node is None or not (is_down or node.has_notice or wants_pool):
            return pod
        is_doomed = node.has_notice and not pod.ignores_notice
        notice = "its node is about to be terminated" if is_doomed else None
        return dataclasses.replace(
            pod, node_down=is_down, node_pool=node.pool, disruption=pod.disruption or notice
        )

    def _count(self) -> None:
        are_most_down = len(self._down) >= max(_MASS_COUNT, _MASS_SHARE * len(self._known))
        if are_most_down and not self._are_most_down:
            self.doubt()
        self._are_most_down = are_most_down
