"""A namespace and a shared folder for one test or one script."""

import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.harness import paths
from e2e.harness.cluster import Cluster


@contextmanager
def temporary_namespace(cluster: Cluster, purpose: str) -> Iterator[str]:
    # Short, since it is part of every pod's DNS name.
    stem = re.sub("[^a-z0-9]+", "-", purpose.lower())[:20].strip("-")
    name = f"e2e-{stem}-{secrets.token_hex(2)}"
    cluster.kubectl("create", "namespace", name)
    try:
        # Pods are refused until it exists.
        cluster.wait_for(lambda: cluster.get("serviceaccount", "default", name), "its account")
        yield name
    finally:
        cluster.kubectl("delete", "namespace", name, "--wait=false", check=False)


def shared_folder() -> Path:
    """A new folder that any user on any local node can write to.

    It lasts as long as the cluster, since pods may still be using it after their test has ended.
    """
    folder = Path(tempfile.mkdtemp(dir=paths.SHARED))
    folder.chmod(0o777)
    return folder
