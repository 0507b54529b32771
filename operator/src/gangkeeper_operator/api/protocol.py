"""Messages between a sidecar and the operator.

The protocol only grows. Each side ignores fields and message types that it does not know, and
every field added later needs a default, because old sidecars meet new operators.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 20

Mode = Literal["Wait", "Run", "Exit"]
# Seconds before the report was made: hosts' clocks differ from the operator's.
Age = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Total = Annotated[float, Field(ge=0, le=1e24)]
ExitCode = Annotated[int, Field(ge=0, le=255)]


class Message(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True
    )


class Desired(Message):
    """The whole of what the operator wants from a host. It is sent again on every connect."""

    type: Literal["desired"] = "desired"
    version: int = VERSION
    attempt: int
    mode: Mode  # Wait: run nothing. Run: run this attempt, once. Exit: end the container.
    grace_seconds: float  # For whatever has to stop.
    termination_grace_seconds: float = 30  # For when the launcher itself gets SIGTERM.
    period_seconds: float = 2
    environment: dict[str, str] = Field(default_factory=dict)


# For a pod that the gang has gone on without. Given time, it might overwrite a checkpoint.
DISMISSAL = Desired(attempt=0, mode="Exit", grace_seconds=0)


class Usage(Message):
    """Rising totals for the whole pod, less the CPU time of its waiting ranks."""

    cpu_seconds: Total = 0
    disk_bytes: Total = 0
    network_bytes: Total = 0
    uninterruptible: bool = False


class Rank(Message):
    rank: Count | None = None
    waiting: bool = False  # Blocked in a collective or a rendezvous.


class Failure(Message):
    """The host's first failure that was not our doing: a rank's, else the command's."""

    exit_code: ExitCode
    age: Age
    rank: Count | None = None
    peer_failed: bool = False  # It died of a broken or timed-out collective.


class Run(Message):
    """The last attempt that the launcher started."""

    attempt: Count
    exit_code: ExitCode | None = None  # Absent if the command ended after we asked it to.
    failure: Failure | None = None
    step: Count | None = None
    step_age: Age | None = None
    advance_age: Age | None = None  # Since the last step or collective, else since the launch.
    usage: Usage = Usage()
    ranks: tuple[Rank, ...] = Field((), max_length=128)


class Launcher(Message):
    seen: int  # The attempt in the last desired state that it took.
    busy: bool  # Whether any process of the command remains.
    terminating: bool = False
    run: Run | None = None


class Report(Message):
    """A heartbeat. It names no job and no host: those come from the connection's token."""

    type: Literal["report"] = "report"
    version: int = VERSION
    launcher: Launcher | None = None
    launcher_age: Age = 0
    no_python: bool = False
