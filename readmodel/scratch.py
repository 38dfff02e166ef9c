"""A build in temporary tables. Only its own connection sees it, and Postgres drops it when that ends."""

from collections.abc import Sequence

from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.coverage import Watch
from ledgerfold.readmodel.builds import Build, create_tables
from ledgerfold.readmodel.deployments import Checkpoint
from ledgerfold.readmodel.fold import Failure
from ledgerfold.readmodel.projection import Projection
from ledgerfold.readmodel.store import Store, quarantine
from ledgerfold.readmodel.tables import Table
from ledgerfold.schema.database import Connection, Database

QUARANTINE = Identifier("pg_temp", "the quarantine")  # no table of a projection has a space in its name


class _ScratchBuild(Build, frozen=True):
    def name_of(self, table: Table) -> Identifier:
        return Identifier("pg_temp", table.name)


async def create_scratch(connection: Connection, projection: Projection) -> Build:
    build = _ScratchBuild(
        0, projection.name, projection.version, projection.fingerprint, projection.tables, "filling", None, {}
    )
    await create_tables(connection, build)
    await connection.execute(SQL("create table {} (like ledgerfold.quarantine)").format(QUARANTINE))
    return build


class ScratchStore(Store):
    """Nobody else writes or reads these rows, so it takes no lock, and keeps no checkpoint or failure record."""

    def __init__(self, database: Database, build: Build, connection: Connection) -> None:
        super().__init__(database, build)
        self._session = connection

    async def _begin(self) -> Connection:
        return self._session

    async def _commit(self, checkpoints: Sequence[tuple[Watch, Checkpoint]], error: str | None) -> None:
        """Each statement has committed already."""

    async def _quarantine(self, connection: Connection, failures: Sequence[Failure]) -> None:
        await quarantine(connection, QUARANTINE, self._build.id, failures)
