import pytest

from kovan import Client
from tests.support.scripts import ENVIRONMENT, broker_and_runner


@pytest.fixture(scope="session")
def embedded():
    with Client(environment=ENVIRONMENT) as client:
        yield client


@pytest.fixture(scope="session")
def served():
    with broker_and_runner() as served:
        yield served


@pytest.fixture(scope="session")
def remote(served):
    with Client(served.url, served.token) as client:
        yield client


@pytest.fixture(params=["embedded", "remote"])
def client(request):
    return request.getfixturevalue(request.param)
