"""A page of a table that has outgrown its statistics costs no more than any other. Cost is counted in blocks read."""

from contextlib import asynccontextmanager
from itertools import product

from psycopg.sql import SQL

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.builds import live_build
from ledgerfold.readmodel.dao import dao, notifications
from ledgerfold.readmodel.dao.tables import Notification
from ledgerfold.readmodel.queries import Selection, select
from ledgerfold.readmodel.token.tables import Movement
from ledgerfold.schema.database import Database
from tests.api.serving import ANA, BO, TOKEN, transfer

ROWS, MOST_BLOCKS = 30_000, 120
RARE_OR_HOT = f"case when n % 3000 = 0 then '{BO}' else '{ANA}' end"
BLOCKS = """select sum(pg_stat_get_xact_blocks_fetched(oid)) from pg_class
            where starts_with(relnamespace::regnamespace::text, 'ledgerfold')"""


class Metered(Database):
    def __init__(self, database):
        self._database = database

    @asynccontextmanager
    async def connection(self):
        async with self._database.transaction() as connection:
            [(before,)] = await (await connection.execute(BLOCKS)).fetchall()
            yield connection
            [(after,)] = await (await connection.execute(BLOCKS)).fetchall()
        assert 0 < after - before <= MOST_BLOCKS


async def grown(indexer, projection, row_type, **varied):
    """Folds one row, and copies it once Postgres has taken its statistics from that one."""
    indexer.chain.close()
    await indexer.watch({TOKEN: [projection]})
    await indexer.catch_up()
    build = await live_build(indexer.database, projection)
    table = build.name_of(row_type.__table__)
    columns = ", ".join(varied.get(name, f'"{name}"') for name in ("deployment", *row_type.__struct_fields__))
    query = """alter table {0} set (autovacuum_enabled = off); analyze {0};
               insert into {0} select {1} from {0}, generate_series(2, {2}) n"""
    await indexer.database.rows(SQL(query).format(table, SQL(columns), ROWS))
    return build


async def test_any_page_of_a_read_model_reads_only_what_it_serves(indexer, database):
    transfer(indexer.chain)
    build = await grown(indexer, "token", Movement, id="lpad(n::text, 9, '0')", sender=RARE_OR_HOT)
    pages = list(product([{}, {"sender": ANA}, {"sender": BO}], [None, {"id": f"{ROWS // 2:09}"}], [False, True]))
    for _ in ("as loaded", "analyzed"):
        for equal, after, descending in pages:
            selection = Selection(TOKEN, equal, 3, after, descending)
            assert len((await select(Metered(database), build, Movement.__table__, selection)).rows) == 3
        one = Selection(TOKEN, {"id": f"{ROWS // 2:09}"}, 1)
        assert len((await select(Metered(database), build, Movement.__table__, one)).rows) == 1
        await database.rows("analyze")


async def test_any_page_of_notifications_reads_only_what_it_serves(indexer, database):
    indexer.projections = [dao]
    indexer.chain.emit(TOKEN, [xdr.symbol("joined")], xdr.vec(xdr.address(ANA), xdr.i128(1)))
    build = await grown(indexer, "dao", Notification, id="n", address=RARE_OR_HOT, event_id="n::text")
    deployment = (await indexer.coverage()).watches[TOKEN].id
    for unread in (10, 0):  # as loaded, and then analyzed
        for address, before in product([ANA, BO], [None, ROWS // 2]):
            assert len(await notifications.newest(Metered(database), build, deployment, address, before, 3)) == 3
        assert await notifications.mark_all_read(Metered(database), build, deployment, BO) == unread
        assert await notifications.mark_read(Metered(database), build, deployment, ANA, ROWS - 1)
        await database.rows("analyze")
