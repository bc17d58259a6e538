from contextlib import closing

import pytest

from tests.support.guest import Worker
from tests.support.libraries import installed_libraries


@pytest.fixture(scope="session")
def worker_with_libraries():
    with closing(Worker(installed_libraries())) as worker:
        yield worker
