"""Who is on a connection. It comes from the token alone, never from a message."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    job_uid: str
    pod_uid: str


class NotAuthenticatedError(Exception):
    """The token is no proof of any pod."""


class NotAHostError(Exception):
    """The token is from a real pod, which is not a host of any job that we are driving."""


class PodGoneError(Exception):
    """The token is from a pod that has been deleted, and whatever still runs there should end."""


class TryLaterError(Exception):
    """The token can't be checked just now."""


Authenticate = Callable[[str], Awaitable[Identity]]
