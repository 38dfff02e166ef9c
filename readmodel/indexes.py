"""The index on a column of a read model, and the conditions that make Postgres use it and no other.

Each is followed by the key, so that it pages in key order. Text is indexed by its hash, which halves the size and the
cost of an entry. No index names the deployment as the primary key does, so a query can never be served by both: with
stale statistics, Postgres would as soon walk the whole key and filter.
"""

from collections.abc import Mapping

from psycopg.sql import SQL, Composable, Identifier

from ledgerfold.readmodel.tables import Table

_OWN, _APART = SQL("deployment"), SQL("(deployment + 0)")


def definition(table: Table, column: str) -> Composable:
    lead = [_hash(Identifier(column), _OWN)] if _is_hashed(table, column) else [_APART, Identifier(column)]
    return SQL(", ").join([*lead, *(Identifier(each) for each in table.key if each != column)])


def matching(
    table: Table, deployment: Composable, equal: Mapping[str, Composable], along: str | None = None
) -> Composable:
    """Unless `along` names an index, the key is used if its first column is given, and else the first that has one."""
    if along is None and table.key[0] not in equal:
        along = next((column for column in equal if column in table.indexes), None)
    pairs = [(_APART if along else _OWN, deployment), *((Identifier(name), value) for name, value in equal.items())]
    if along and _is_hashed(table, along):
        pairs.append((_hash(Identifier(along), _OWN), _hash(equal[along], deployment)))
    return SQL(" and ").join(SQL("{} = {}").format(*pair) for pair in pairs)


def _is_hashed(table: Table, column: str) -> bool:
    return table.column(column).type == "text"


def _hash(text: Composable, deployment: Composable) -> Composable:
    """Hash partitions are built on this function, so no release of Postgres can change its results."""
    return SQL("hashtextextended({}, {})").format(text, deployment)
