"""The markets as the database knows them."""

from collections.abc import Sequence
from math import inf

import msgspec

from ledgerfold.indexer.markets.targets import Target
from ledgerfold.schema.database import Connection


async def record(connection: Connection, targets: Sequence[Target]) -> None:
    """Makes these the listed markets. Any other keeps its observations."""
    await connection.execute(
        "update ledgerfold.markets set listed = false where listed and id <> all(%s)", [[each.id for each in targets]]
    )
    await connection.execute(
        """insert into ledgerfold.markets
           select *, true from json_to_recordset(%s::json) given (id text, name text, chain text, adapter text,
               "contractId" text, logo text, site text, docs text, "deployedOn" jsonb, findings jsonb)
           on conflict (id) do update
           set (name, chain, adapter, contract_id, logo, site, docs, deployed_on, findings, listed) = (
               excluded.name, excluded.chain, excluded.adapter, excluded.contract_id, excluded.logo,
               excluded.site, excluded.docs, excluded.deployed_on, excluded.findings, true)""",
        [msgspec.json.encode(targets).decode()],
    )


async def slowest_first(connection: Connection, targets: Sequence[Target]) -> list[Target]:
    """By the last ok run. One that has had none comes before all."""
    cursor = await connection.execute(
        """select id, duration_ms from ledgerfold.markets, lateral (
               select duration_ms from ledgerfold.observations where market = id and ok order by sequence desc limit 1
           ) newest"""
    )
    took: dict[str, int] = dict(await cursor.fetchall())
    return sorted(targets, key=lambda target: -took.get(target.id, inf))
