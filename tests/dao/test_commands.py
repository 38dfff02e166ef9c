"""The commands, where they behave otherwise than those of ourdao-backend."""

from tests.dao.reading import DAO
from tests.processes import Commands


def test_the_worker_obeys_the_log_level(database_url):
    with Commands(DATABASE_URL=database_url, CONTRACT_ID=DAO) as ledgerfold:
        for level, says_info in [("info", True), ("warn", False)]:
            worker = ledgerfold.start("worker", LOG_LEVEL=level)
            worker.until(lambda: worker.logged("rpc_failed"))  # noqa: B023 - called at once
            assert (worker.stop(), bool(worker.logged("worker_starting"))) == (0, says_info)
