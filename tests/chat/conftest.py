import asyncio
import json

import pytest
import pytest_asyncio

from tests.support.chat_cases import CREDENTIAL
from tests.support.packages import installed
from tests.support.serving import serving
from tests.support.shop import Shop

KEYS = [
    {"name": "httpBearerAuth", "type": "httpBearerAuth", "data": {"token": "bearer-key"}},
    {"name": "httpHeaderAuth", "type": "httpHeaderAuth", "data": {"name": "X-Key", "value": "header-key"}},
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running_shop():
    async with Shop() as shop:
        yield shop


@pytest.fixture
def gate(running_shop):
    """While it is not set, the agent of a slow chat stops after its first word."""
    running_shop.open = gate = asyncio.Event()
    yield gate
    gate.set()


@pytest.fixture(scope="module")
def settings(running_shop):
    credentials = [CREDENTIAL, *KEYS, *running_shop.credentials()]
    return {"KOVAN_INTEGRATIONS": installed(), "KOVAN_CREDENTIALS": json.dumps(credentials)}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def served(request, tmp_path_factory, running_shop, settings):
    """It serves what the module's `workflows(shop)` gives."""
    async with serving(tmp_path_factory.mktemp("served"), request.module.workflows(running_shop), **settings) as server:
        yield server
