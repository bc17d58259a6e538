import pytest

from tests.support.backends import BACKENDS, address_in, store_for_fixture
from tests.support.outside import outside  # noqa: F401
from tests.support.serving import migrated_home


@pytest.fixture(params=["sqlite", "postgres"])
async def store(request, tmp_path):
    async with store_for_fixture(migrated_home(tmp_path / "home"), address_in(BACKENDS[request.param]())) as opened:
        yield opened


@pytest.fixture(params=["sqlite", "queue"])
def backend(request):
    """The settings of one server on SQLite, or of a server and a worker on PostgreSQL and Redis."""
    return BACKENDS[request.param]()
