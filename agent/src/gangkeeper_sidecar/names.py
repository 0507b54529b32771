"""Holds a launch back while DNS has yet to learn of the gang's new pods."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping

# The cluster's DNS keeps an old answer for 30 s by default.
_PATIENCE_SECONDS = 40
_RETRY_SECONDS = 0.25

log = logging.getLogger("gangkeeper")


async def wait_for(
    addresses: Mapping[str, str | None], patience_seconds: float = _PATIENCE_SECONDS
) -> None:
    """None stands for any address."""
    try:
        async with asyncio.timeout(patience_seconds):
            for name, address in addresses.items():
                while not await _resolves_to(name, address):
                    await asyncio.sleep(_RETRY_SECONDS)
    except TimeoutError:
        log.warning("launching although DNS does not yet agree with %s", addresses)


async def _resolves_to(name: str, address: str | None) -> bool:
    with contextlib.suppress(OSError):
        answers = await asyncio.get_running_loop().getaddrinfo(name, None)
        return any(address in (None, each[4][0]) for each in answers)
    return False
