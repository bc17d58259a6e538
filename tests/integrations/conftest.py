import json

import pytest
import pytest_asyncio

from kovan.workflows import Engine
from tests.support.packages import installed
from tests.support.shop import Shop


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def _running_shop():
    async with Shop() as shop:
        yield shop


@pytest.fixture
def shop(_running_shop):
    for seen in (_running_shop.orders, _running_shop.prompts, _running_shop.turns):
        seen.clear()
    return _running_shop


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine(_running_shop, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KOVAN_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("KOVAN_INTEGRATIONS", installed())
        patch.setenv("KOVAN_CREDENTIALS", json.dumps(_running_shop.credentials()))
        async with Engine() as started:
            yield started
