"""What stands behind the `Reader` that a user's route is given."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec
from psycopg.rows import dict_row
from psycopg.sql import SQL, Identifier, Literal

from ledgerfold.readmodel.builds import Build, names
from ledgerfold.readmodel.declarations import options_of
from ledgerfold.readmodel.nested import fields_of
from ledgerfold.readmodel.queries import Selection, select
from ledgerfold.readmodel.routes import R, S
from ledgerfold.schema.database import Connection, Database

MAX_ROWS = 10_000


class BuildReader:
    def __init__(self, database: Database, build: Build, contract: str) -> None:
        self._database, self._build, self._contract = database, build, contract

    async def find(self, row_type: type[R], /, *, limit: int = 100, **equal: object) -> list[R]:
        selection = Selection(self._contract, equal, min(limit, MAX_ROWS + 1))
        found = await select(self._database, self._build, row_type.__table__, selection)
        return [row_type(**_typed(row_type, row_type.__struct_fields__, row)) for row in _bounded(found.rows)]

    async def sql(self, into: type[S], query: str, /, **values: object) -> list[S]:
        """Each table's name stands for this deployment's rows of it. As a subquery, the statement cannot write."""
        view = SQL(
            "{} as not materialized (select {} from {} "
            "where deployment = (select id from ledgerfold.contracts where address = {}))"
        )
        views = SQL(", ").join(
            view.format(
                Identifier(table.name),
                names(tuple(column.name for column in table.columns)),
                self._build.name_of(table),
                Literal(self._contract),
            )
            for table in self._build.tables
        )
        # Postgres takes only one statement when any value is bound, so the limit is, even if the query has none.
        whole = SQL("with {} select * from ({}\n) found limit %(row limit)s").format(views, SQL(query.rstrip("; \n")))
        values["row limit"] = MAX_ROWS + 1

        async def fetch(connection: Connection) -> list[dict[str, Any]]:
            return await (await connection.cursor(row_factory=dict_row).execute(whole, values)).fetchall()

        return [into(**_typed(into, row, row.values())) for row in _bounded(await self._database.run(fetch))]


def _bounded(rows: list[Any]) -> list[Any]:
    if len(rows) > MAX_ROWS:
        raise ValueError(f"A route's query gave more than {MAX_ROWS:,} rows. Give it a limit.")
    return rows


def _typed(into: type[msgspec.Struct], columns: Iterable[str], values: Iterable[object]) -> dict[str, Any]:
    """A sum or a mean comes as an int or a Decimal. The field says what it is meant to be."""
    row = dict(zip(columns, values, strict=True))
    for field in fields_of(into):
        if isinstance(value := row.get(field.name), int | Decimal):
            wanted = {option.type for option in options_of(field.type)}
            if type(value) in wanted:
                continue
            if float in wanted:
                row[field.name] = float(value)
            elif int in wanted:
                if value != int(value):
                    raise ValueError(f"{into.__name__}.{field.name} is an int, but the query gave {value}.")
                row[field.name] = int(value)
    return row
