"""JAX. It reads no variable for most of this, so the probe passes it to `initialize`."""

from gangkeeper import layout
from gangkeeper_operator.api.spec import Spec
from gangkeeper_operator.frameworks.base import BACKSTOP, Framework, Launch, peer_timeout


class Jax(Framework):
    def launch_variables(self, spec: Spec, launch: Launch) -> dict[str, str]:
        return {
            **super().launch_variables(spec, launch),
            "JAX_COORDINATOR_ADDRESS": f"{launch.address}:{launch.port}",
            layout.JAX_HEARTBEAT_TIMEOUT: str(peer_timeout(spec)),
            layout.JAX_STARTUP_TIMEOUT: str(BACKSTOP * launch.limits.startup_seconds),
            layout.JAX_SHUTDOWN_TIMEOUT: str(BACKSTOP * launch.limits.shutdown_seconds),
        }
