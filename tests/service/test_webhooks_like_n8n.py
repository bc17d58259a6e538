"""Every answer is compared with what n8n 2.41.1 gave to the same request."""

import json

import pytest
import pytest_asyncio

from tests.support.backends import BACKENDS
from tests.support.serving import serving
from tests.support.webhook_cases import ANSWERS, CASES, CREDENTIALS, answers_to, workflow_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
RECORDED = json.loads(ANSWERS.read_text())


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["sqlite", "queue"])
async def served(request, tmp_path_factory):
    root, backend = tmp_path_factory.mktemp("served"), BACKENDS[request.param]()
    async with serving(root, map(workflow_of, CASES), KOVAN_CREDENTIALS=json.dumps(CREDENTIALS), **backend) as running:
        yield running


@pytest.mark.parametrize("name", CASES)
async def test_the_answers_are_those_of_n8n(served, name):
    for answer, recorded in zip(await answers_to(served.http, served.url, name), RECORDED[name], strict=True):
        # kovan sandboxes every response, and names a type for bytes that have none.
        assert answer["headers"].pop("content-security-policy").startswith("sandbox ")
        recorded["headers"].pop("content-security-policy", None)
        answer["headers"].pop("x-accel-buffering", None)  # it keeps nginx from holding a stream back
        if answer["headers"].get("content-type") == "application/octet-stream":
            del answer["headers"]["content-type"]
        assert answer == recorded
