"""What a framework contributes. On its own, this is the Generic framework."""

from dataclasses import dataclass

from gangkeeper_operator.api.spec import Spec


@dataclass(frozen=True)
class Launch:
    """What differs between attempts."""

    attempt: int
    address: str  # Of host 0.
    port: int


class Framework:
    # Names with one meaning. If the user sets one of a pair, the other follows it.
    synonyms: tuple[tuple[str, str], ...] = ()

    def host_variables(self, spec: Spec, host: int, shared_dir: str) -> dict[str, str]:
        """Fixed for the life of a pod."""
        return {
            "GANGKEEPER_HOST": str(host),
            "GANGKEEPER_HOSTS": str(spec.hosts),
            "JOB_COMPLETION_INDEX": str(host),
            "PYTHONUNBUFFERED": "1",
        }

    def launch_variables(self, spec: Spec, launch: Launch) -> dict[str, str]:
        """The same on every host, and set anew at each launch."""
        return {"GANGKEEPER_ATTEMPT": str(launch.attempt)}
