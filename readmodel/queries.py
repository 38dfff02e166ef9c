"""Reading any read model, from the layout that is stored with its build."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from psycopg import AsyncClientCursor
from psycopg.sql import SQL, Composable, Identifier, Placeholder

from ledgerfold.indexer.coverage import ALL, Span
from ledgerfold.readmodel import indexes
from ledgerfold.readmodel.builds import Build, names
from ledgerfold.readmodel.deployments import Checkpoint
from ledgerfold.readmodel.tables import Table
from ledgerfold.schema import tracing
from ledgerfold.schema.database import Connection, Database

# A table can grow faster than it is analyzed, and then sorting all of it looks as cheap as walking an index.
# A sort that cannot be avoided is given a cost so high that it would set off the JIT compiler.
_FOLLOW_INDEXES = SQL("set local enable_sort = off; set local enable_incremental_sort = off; set local jit = off; ")


class Selection(NamedTuple):
    """One deployment's rows, in key order."""

    contract: str
    equal: Mapping[str, object]  # by column: a whole key, or any of the table's filters
    limit: int
    after: Mapping[str, object] | None = None  # the key of the last row read, which agrees with `equal`
    descending: bool = False


class Found(NamedTuple):
    rows: list[tuple[Any, ...]]  # of the table's columns
    checkpoint: Checkpoint | None  # exactly what these rows are a fold of


async def along_indexes(
    database: Database, query: Composable, values: Mapping[str, object] | None = None
) -> list[tuple[Any, ...]]:
    """Runs a query on a build's tables, so that each `order by` is served by the index that has that order.

    Statements that are sent together are one transaction and one round trip, but their values must be bound here.
    """

    async def fetch(connection: Connection) -> list[tuple[Any, ...]]:
        with tracing.select(query):
            cursor = await AsyncClientCursor(connection).execute(_FOLLOW_INDEXES + query, values)
        return await (await cursor.set_result(-1)).fetchall()

    return await database.run(fetch)


async def select(database: Database, build: Build, table: Table, selection: Selection) -> Found:
    stored_as = build.name_of(table).as_string()
    null = tuple(name for name, value in selection.equal.items() if value is None)
    equal = tuple(name for name in selection.equal if name not in null)
    query = _query(table, stored_as, equal, null, bool(selection.after), selection.descending)
    values = {"build": build.id, "contract": selection.contract, "limit": selection.limit}
    values["folded_under"] = (
        selection.contract if selection.contract in build.checkpoints or ALL not in build.checkpoints else ALL
    )
    values |= {f"equal {name}": value for name, value in selection.equal.items()}
    values |= {f"after {name}": value for name, value in (selection.after or {}).items()}
    found = await along_indexes(database, query, values)
    after, through, quarantined, deployment = found[0][:4]
    return Found(
        [] if deployment is None else [row[4:] for row in found],
        Checkpoint(Span(after, through), quarantined) if after else None,
    )


@lru_cache(maxsize=1000)  # composing it takes longer than running it
def _query(
    table: Table, stored_as: str, equal: tuple[str, ...], null: tuple[str, ...], resumes: bool, descending: bool
) -> SQL:
    deployment = SQL("(select id from ledgerfold.contracts where address = %(contract)s)")
    conditions = [indexes.matching(table, deployment, {name: Placeholder(f"equal {name}") for name in equal})]
    conditions += (SQL("{} is null").format(Identifier(name)) for name in null)  # no index has these in key order
    if resumes:
        conditions.append(_beyond(tuple(name for name in table.key if name not in equal), descending))
    direction = SQL("desc" if descending else "asc")
    query = SQL(
        """select c.after, c.through, c.quarantined, r.*
           from (select) one
           left join ledgerfold.checkpoints c on c.build = %(build)s
               and c.deployment = (select id from ledgerfold.contracts where address = %(folded_under)s)
           left join (
               select deployment, {columns} from {table} r where {conditions} order by {order} limit %(limit)s
           ) r on true
           order by {order}"""
    ).format(
        columns=names(tuple(column.name for column in table.columns)),
        table=SQL(stored_as),
        conditions=SQL(" and ").join(conditions),
        order=SQL(", ").join(SQL("{} {}").format(Identifier("r", name), direction) for name in table.key),
    )
    return SQL(query.as_string())


def _beyond(free: tuple[str, ...], descending: bool) -> Composable:
    """Takes the columns of the key that no filter fixes."""
    bounds = SQL(", ").join(Placeholder(f"after {name}") for name in free)
    return SQL("({}) {} ({})").format(names(free), SQL("<" if descending else ">"), bounds) if free else SQL("false")
