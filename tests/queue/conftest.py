import pytest

from tests.support.backends import new_queue
from tests.support.outside import outside  # noqa: F401


@pytest.fixture
def queue():
    return new_queue()
