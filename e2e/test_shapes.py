"""Manifests in the shapes that people write. Only their images and scripts are filled in."""

import json
from pathlib import Path

import pytest
import yaml

from e2e import harness
from e2e.jobs import Job

SHAPES = sorted(path.stem for path in (Path(__file__).parent / "shapes").glob("*.yaml"))
RESTARTS = {"hidden-exit": 1}


@pytest.fixture(scope="module")
def started(cluster):
    """All run at once, in one namespace."""
    if not isinstance(cluster, harness.LocalCluster):
        pytest.skip("needs the harness's own images")
    with harness.temporary_namespace(cluster, "shapes") as namespace:
        trainers = harness.Trainers(cluster, namespace)
        entrypoint_image = cluster.load(harness.entrypoint_image())
        for shape in SHAPES:
            text = (Path(__file__).parent / "shapes" / f"{shape}.yaml").read_text()
            job, *others = yaml.safe_load_all(text.replace("ENTRYPOINT_IMAGE", entrypoint_image))
            trainers.furnish(job["spec"]["template"])
            for each in (*others, job):
                cluster.kubectl("create", "-n", namespace, "-f", "-", input=json.dumps(each))
        yield namespace


@pytest.mark.parametrize("shape", SHAPES)
def test_the_hosts_meet(cluster, started, shape):
    job = Job(cluster, started, shape)
    status = job.wait_until("Succeeded", timeout=240)
    assert (status["attempt"], status["restarts"]) == (RESTARTS.get(shape, 0),) * 2
    world = 4 if shape == "some-flags" else 2
    assert f"rank {world - 1} of {world} met the others" in job.logs(1)
