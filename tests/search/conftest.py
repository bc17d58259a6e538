from tests.service.conftest import store  # noqa: F401
