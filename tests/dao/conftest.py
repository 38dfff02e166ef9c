from tests.api.conftest import relay  # noqa: F401
from tests.dao.reading import dao  # noqa: F401
