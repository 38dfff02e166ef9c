"""Sets ourdao-backend's derived rows beside ours."""

from collections.abc import AsyncIterator
from typing import LiteralString, NamedTuple

import msgspec
from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.stellar.position import pack
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.dao.importing.causes import Traits, Values, causes, causes_of_absence
from ledgerfold.readmodel.dao.importing.source import Deployment, Source
from ledgerfold.schema.database import Connection, Database

ROW = "row"  # in place of a column, when only one side has the row


class Difference(NamedTuple):
    table: str
    key: str
    column: str
    theirs: object
    ours: object
    causes: list[str]  # none if it is unknown


class _Compared(NamedTuple):
    key: LiteralString
    ours: LiteralString = "*"
    only: LiteralString = "true"


_IN_BASE_TOKEN = "asset = (select base_token from {dao_state} where deployment = o.deployment)"
_QUOTE = "(select total_repayment from {loan_proposals} where (deployment, id) = (o.deployment, o.proposal_id))"
_TABLES = {
    "members": _Compared("address"),
    "loan_proposals": _Compared("id"),
    "treasury_proposals": _Compared("id"),
    "loans": _Compared("id", ours=f"*, {_QUOTE} as quote"),
    "interest_distributions": _Compared("event_id"),
    "documents": _Compared("event_id"),
    "dao_totals": _Compared("id", ours="*, 1 as id", only=_IN_BASE_TOKEN),
    "daily_loan_stats": _Compared("day", only=_IN_BASE_TOKEN),
}
# ourdao-backend numbers and dates these rows as it writes them, and our hash comes from the event.
_INCIDENTAL = {"id", "updated_at", "created_at", "attached_at", "tx_hash"}


async def differences(
    source: Source, database: Database, build: Build, deployment: Deployment
) -> AsyncIterator[Difference]:
    tables = {table.name: build.name_of(table) for table in build.tables}
    async with database.transaction() as connection:
        number, traits = await _traits(connection, tables, deployment)
        await connection.execute("create temporary table theirs (row jsonb) on commit drop")
        for table in (each for each in _TABLES if each in source.tables):
            await connection.execute("truncate pg_temp.theirs")
            async for texts in source.texts(table):
                await connection.execute("insert into pg_temp.theirs select unnest(%s::text[])::jsonb", [texts])
            key, columns, only = _TABLES[table]
            query = SQL(
                f"""with ours as (
                        select to_jsonb(r) as row from (
                            select {columns} from {{table}} o where deployment = %s and {only}) r
                    )
                    select coalesce(t.row, o.row)->>'{key}', t.row::text, o.row::text
                    from pg_temp.theirs t full join ours o on t.row->'{key}' = o.row->'{key}'
                    order by coalesce(t.row, o.row)->'{key}'"""
            ).format(table=tables[table], **tables)
            async with connection.cursor("pairs") as pairs:
                async for name, *rows in await pairs.execute(query, [number]):
                    theirs, ours = (row and msgspec.json.decode(row) for row in rows)
                    for difference in _between(table, name, theirs, ours, traits):
                        if difference.column == "outstanding" and ours["status"] == "defaulted":
                            traits.defaults_differ = True
                        yield difference


def _between(table: str, key: str, theirs: Values | None, ours: Values | None, traits: Traits) -> list[Difference]:
    if table == "dao_totals" and theirs and not ours:  # ours has no row until there is something to sum
        ours = dict.fromkeys(theirs, 0)
    if not (theirs and ours):
        their_row, our_row = ("present" if row else "absent" for row in (theirs, ours))
        return [Difference(table, key, ROW, their_row, our_row, causes_of_absence(table, theirs, ours, traits))]
    return [
        Difference(table, key, column, theirs[column], ours[column], causes(table, column, theirs, ours, traits))
        for column in sorted((theirs.keys() & ours.keys()) - _INCIDENTAL)
        if theirs[column] != ours[column]
    ]


async def _traits(connection: Connection, tables: dict[str, Identifier], deployment: Deployment) -> tuple[int, Traits]:
    query = SQL(
        """select c.id,
               coalesce(is_g4, false),
               coalesce(settings->>'repayment_field', repayment_field, '') = 'paid',
               exists (select from {loans} where deployment = c.id and id <> proposal_id),
               exists (select from {dao_totals} where deployment = c.id and asset <> base_token),
               exists (select from ledgerfold.log where contract = c.id and symbol = 'name_rel'),
               case when exists (select from ledgerfold.log where contract = c.id and position > %s)
                   then coalesce(%s::timestamptz, 'epoch') end
           from ledgerfold.contracts c join ledgerfold.watches on contract = c.id
           left join {dao_state} on deployment = c.id where address = %s"""
    ).format(**tables)
    given = [pack(deployment.span.through), deployment.last_event_at, deployment.contract]
    [(number, *traits)] = await (await connection.execute(query, given)).fetchall()
    return number, Traits(*traits)
