"""What a framework contributes. On its own, this is the Generic framework."""

from dataclasses import dataclass
from typing import Self

from gangkeeper import layout
from gangkeeper_operator.api import limits
from gangkeeper_operator.api.job import TrainingJob
from gangkeeper_operator.api.spec import Spec


@dataclass(frozen=True)
class Launch:
    """What differs between attempts."""

    attempt: int
    address: str  # Of host 0.
    port: int
    collective_seconds: int

    @classmethod
    def of(cls, job: TrainingJob, address: str, port: int) -> Self:
        timeouts = limits.effective(job.spec, job.status.longest_gaps)
        return cls(job.status.attempt, address, port, timeouts.collective_seconds)


class Framework:
    # Names with one meaning. If the user sets one of a pair, the other follows it.
    synonyms: tuple[tuple[str, str], ...] = ()

    def host_variables(self, spec: Spec, host: int, shared_dir: str) -> dict[str, str]:
        """Fixed for the life of a pod."""
        ranks = spec.ranks_per_host
        per_process = {
            layout.PROCESSES: str(ranks),
            "WORLD_SIZE": str(spec.hosts * ranks),
            "LOCAL_WORLD_SIZE": str(ranks),
            "GROUP_RANK": str(host),
        }
        return {
            **(per_process if spec.launch == "PerProcess" else {}),
            "GANGKEEPER_HOST": str(host),
            "GANGKEEPER_HOSTS": str(spec.hosts),
            "JOB_COMPLETION_INDEX": str(host),
            "PYTHONUNBUFFERED": "1",
        }

    def launch_variables(self, spec: Spec, launch: Launch) -> dict[str, str]:
        """The same on every host, and set anew at each launch."""
        return {"GANGKEEPER_ATTEMPT": str(launch.attempt)}
