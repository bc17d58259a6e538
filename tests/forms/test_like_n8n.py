"""A client that posts what n8n's page posts gets the replies, and makes the items, that n8n 2.41.1 did."""

import json

import pytest
import pytest_asyncio

from tests.support.form_cases import CASES, CREDENTIAL, check_against_n8n, form_workflow
from tests.support.serving import serving

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    workflows = [form_workflow(name, *nodes) for name, (nodes, _) in CASES.items()]
    async with serving(root, workflows, KOVAN_CREDENTIALS=json.dumps([CREDENTIAL])) as running:
        yield running


@pytest.mark.parametrize("name", CASES)
async def test_the_replies_and_items_are_those_of_n8n(served, name):
    await check_against_n8n(served, name)
