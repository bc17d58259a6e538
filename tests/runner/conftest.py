import pytest

from tests.support.runner_broker import N8nBroker


@pytest.fixture
async def n8n():
    async with N8nBroker() as broker:
        yield broker


@pytest.fixture
async def other_n8n():
    async with N8nBroker("another-token") as broker:
        yield broker
