"""The few parts of a pod template that Gangkeeper reads. Everything else passes through."""

from pydantic import ConfigDict, Field, JsonValue

from gangkeeper_operator.api.base import Model


class _Open(Model):
    model_config = ConfigDict(extra="allow")


class Named(_Open):
    name: str = Field(min_length=1, max_length=63)
    """A name that is unique in the pod."""


class Variable(_Open):
    name: str = Field(min_length=1)
    """The variable's name. It wins over an injected variable of the same name."""

    value: str | None = None
    """The variable's value. Quote numbers and booleans."""


class Mount(_Open):
    mount_path: str
    """Where the volume appears. At /dev/shm, it replaces the one that Gangkeeper would add."""


class Resources(_Open):
    limits: dict[str, JsonValue] | None = None
    """The most that the container may use. A GPU limit is the default for processesPerHost."""

    requests: dict[str, JsonValue] | None = None
    """What the scheduler sets aside for the container."""


class Container(Named):
    command: list[str] | None = None
    """The entrypoint. Without it, the trainer cannot be wrapped, so stalls go unseen."""

    args: list[str] | None = None
    """Arguments to the entrypoint."""

    working_dir: str | None = None
    """The directory in which the command starts."""

    env: list[Variable] | None = None
    """Environment variables."""

    volume_mounts: list[Mount] | None = None
    """Volumes to mount in the container."""

    resources: Resources | None = None
    """Compute resources."""


class PodSpec(_Open):
    containers: list[Container] = Field(min_length=1, max_length=64)
    """The pod's containers. One of them is the trainer."""

    init_containers: list[Container] | None = Field(None, max_length=64)
    """Init containers and native sidecars. They start after Gangkeeper's sidecar."""

    volumes: list[Named] | None = Field(None, max_length=256)
    """The pod's volumes."""

    subdomain: str | None = None
    """A headless Service of your own for the hostnames. Default: the one named after the job."""

    termination_grace_period_seconds: int | None = Field(None, ge=0, le=2**31 - 1)
    """How long every host gets to stop when one of the pods is evicted or deleted."""


class PodMetadata(_Open):
    labels: dict[str, str] | None = None
    """Labels for every pod."""

    annotations: dict[str, str] | None = None
    """Annotations for every pod."""


class Template(_Open):
    metadata: PodMetadata | None = None
    """Metadata for every pod."""

    spec: PodSpec
    """A pod spec; see `kubectl explain pod.spec`. Fields that are not listed here pass through."""
