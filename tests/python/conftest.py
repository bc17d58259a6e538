from functools import partial

import pytest

from tests.support.hosts import NO_LANDLOCK, started
from tests.support.python_tasks import run_python


@pytest.fixture
async def python():
    """Runs code in a real sandbox."""
    with await started("python") as server:
        yield partial(run_python, server)


@pytest.fixture(params=[[], [NO_LANDLOCK]], ids=["landlock", "no landlock"])
def host(request):
    return request.param


@pytest.fixture
async def python_on_each_host(host):
    with await started("python", *host) as server:
        yield partial(run_python, server)
