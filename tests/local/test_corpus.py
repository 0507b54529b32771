"""The corpus, through `gangkeeper run`."""

import pytest

from corpus import cases, local

pytestmark = pytest.mark.trainer


@pytest.fixture(scope="module")
def outcomes(request):
    """Starts the selected cases ahead of their tests, since each is idle much of the time."""
    selected = [item for item in request.session.items if item.module is request.module]
    with local.running(item.callspec.params["case"] for item in selected) as futures:
        yield futures


@pytest.mark.parametrize("case", cases.LOCAL, ids=lambda case: case.name)
def test_case(case, outcomes):
    outcome = outcomes[case.name].result()
    print(outcome.log[-8000:], outcome.evidence.get("stacks.txt", ""), sep="\n")
    assert outcome.problems() == []
