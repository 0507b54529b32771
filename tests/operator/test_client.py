"""Backing off from an API server in trouble, which a real one can't be made to show on cue."""

import pytest
from aiohttp import test_utils, web
from kubernetes.aio.client import ApiClient, Configuration

from gangkeeper_operator.kube.client import ApiError, Client


@pytest.mark.parametrize(
    ("method", "first_answer", "is_leader", "calls", "succeeds"),
    [
        ("PUT", 503, True, 2, True),
        ("POST", 429, True, 2, True),
        ("POST", 500, True, 1, False),
        ("PUT", 409, True, 1, False),
        ("DELETE", 200, False, 0, False),
    ],
)
async def test_only_what_is_safe_is_tried_again(method, first_answer, is_leader, calls, succeeds):
    answers = [first_answer, 200]

    async def answer(_):
        return web.json_response({"message": "m"}, status=answers.pop(0))

    async with (
        test_utils.RawTestServer(answer) as server,
        ApiClient(Configuration(f"http://127.0.0.1:{server.port}")) as api,
    ):
        client = Client(api)
        client.may_write = lambda: is_leader
        try:
            outcome = await client.call(method, "/thing", {})
        except ApiError:
            outcome = None
    assert (2 - len(answers), outcome is not None) == (calls, succeeds)
