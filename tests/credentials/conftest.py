from tests.service.conftest import store  # noqa: F401
from tests.support.vendor import vendor  # noqa: F401
