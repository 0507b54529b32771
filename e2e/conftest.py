"""Options and fixtures for tests on a real cluster."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import NoReturn

import pytest

from e2e import harness
from e2e.harness import Cluster, LocalCluster, Trainers, diagnostics, release


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cluster")
    group.addoption(
        "--reuse-cluster",
        action="store_true",
        help="install this tree on the cluster left by `python -m e2e.harness up`, and leave it up",
    )
    group.addoption(
        "--attach", action="store_true", help="use the local cluster and its release as they are"
    )
    group.addoption(
        "--existing-cluster",
        metavar="KUBECONFIG",
        type=Path,
        help="test on this file's current context; installs or REPLACES the release "
        f"{harness.RELEASE} in {harness.OPERATOR_NAMESPACE}, and leaves it installed",
    )
    group.addoption(
        "--operator-image",
        metavar="REF",
        help="with --existing-cluster: an image built from the Dockerfile, as REPOSITORY:TAG",
    )
    group.addoption(
        "--trainer-image",
        metavar="REF",
        help="with --existing-cluster: an image with python3 and torch",
    )


def pytest_configure(config: pytest.Config) -> None:
    kubeconfig = config.getoption("existing_cluster")
    together = [kubeconfig, config.getoption("operator_image"), config.getoption("trainer_image")]
    if any(together) and not all(together):
        raise pytest.UsageError(
            "--existing-cluster, --operator-image and --trainer-image go together"
        )
    if kubeconfig and config.getoption("reuse_cluster"):
        raise pytest.UsageError("choose one of --existing-cluster and --reuse-cluster")
    if kubeconfig and not kubeconfig.is_file():
        raise pytest.UsageError(f"--existing-cluster: {kubeconfig} is not a file")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    fixtures = getattr(item, "funcargs", {})
    if report.failed and report.when != "teardown" and "namespace" in fixtures:
        sections = diagnostics.describe_namespace(fixtures["cluster"], fixtures["namespace"])
        report.sections.extend(sections)
    return report


@pytest.fixture(scope="session")
def cluster(pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """A cluster with Gangkeeper installed."""
    if kubeconfig := pytestconfig.getoption("existing_cluster"):
        existing = Cluster(kubeconfig.resolve())
        release.install_chart(existing, pytestconfig.getoption("operator_image"))
        yield existing
        return
    if reason := harness.unsupported_reason():
        _skip_unless_in_ci(reason)
    if pytestconfig.getoption("attach"):
        yield LocalCluster()
        return
    with harness.installed_cluster(reuse=pytestconfig.getoption("reuse_cluster")) as local:
        yield local


@pytest.fixture
def local_cluster(cluster: Cluster) -> Iterator[LocalCluster]:
    """The cluster, for tests that freeze, unplug, enter or load images into its nodes."""
    if not isinstance(cluster, LocalCluster):
        pytest.skip("needs the nodes or the disk of the harness's own cluster")
    yield cluster
    cluster.undo_faults()


@pytest.fixture
def namespace(cluster: Cluster, request: pytest.FixtureRequest) -> Iterator[str]:
    with harness.temporary_namespace(cluster, request.node.name.removeprefix("test_")) as name:
        yield name
    if isinstance(cluster, LocalCluster):
        cluster.undo_faults()


@pytest.fixture
def shared(local_cluster: LocalCluster) -> Path:
    """A folder for the test and its pods: pass it to `trainers.template(shared=...)`."""
    return harness.shared_folder()


@pytest.fixture
def trainers(cluster: Cluster, namespace: str, pytestconfig: pytest.Config) -> Trainers:
    return Trainers(cluster, namespace, pytestconfig.getoption("trainer_image"))


def _skip_unless_in_ci(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(f"CI must run the cluster tests, but {reason}", pytrace=False)
    pytest.skip(reason)
