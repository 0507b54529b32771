"""Reports of the slow steps, so that a first run doesn't look hung."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("e2e.harness")


@contextmanager
def step(description: str) -> Iterator[None]:
    logger.info("%s ...", description)
    started = time.monotonic()
    yield
    logger.info("%s took %.1f s", description, time.monotonic() - started)


def show_progress() -> None:
    """Print the steps on stderr. For scripts: pytest collects the log by itself."""
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
