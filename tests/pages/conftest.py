"""One server and one browser for each file of tests, and a new browser profile for each test."""

import json

import pytest_asyncio

from tests.support.browsers import chromium
from tests.support.serving import serving
from tests.support.visitors import Visitor

TENANTS = '[tenants.acme]\ntoken = "acme-token"\n[tenants.zeta]\ntoken = "zeta-token"\n'


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as started:
        yield started


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(request, tmp_path_factory):
    """Serves the file's `WORKFLOWS`, which are listed by tenant's folder."""
    root = tmp_path_factory.mktemp("served")
    (root / "kovan.toml").write_text(TENANTS)
    for tenant, workflows in request.module.WORKFLOWS.items():
        (folder := root / "workflows" / tenant).mkdir(parents=True, exist_ok=True)
        for number, workflow in enumerate(workflows):
            (folder / f"{number}.json").write_text(json.dumps(workflow))
    async with serving(root, KOVAN_CONFIG=str(root / "kovan.toml")) as server:
        yield server


@pytest_asyncio.fixture(loop_scope="module")
async def visitor(browser, served):
    async with await browser.new_context() as context:
        visitor = Visitor(await context.new_page(), served)
        yield visitor
        assert visitor.complaints == []
