"""What the registry shows. Each query follows a key for a bounded number of rows, however long the history is."""

from datetime import datetime
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from psycopg.sql import SQL, Composable

from ledgerfold.indexer.coverage import MARKETS
from ledgerfold.indexer.markets import observations
from ledgerfold.indexer.markets.observations import Observation, Observed
from ledgerfold.indexer.markets.targets import DeployedOn, Finding
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.queries import along_indexes
from ledgerfold.readmodel.risk import scoring, tables
from ledgerfold.schema.database import Database

T = TypeVar("T")

RECENT_RUNS = 50

_OURS = SQL("deployment = (select id from ledgerfold.contracts where address = {})").format(MARKETS)


class Registry(NamedTuple):
    """The registry under one methodology. There is no build until the first observation has been folded."""

    database: Database
    build: Build | None
    methodology: int


class Run(Struct):
    """A failed run has an error and nothing further."""

    observation: int
    run_at: datetime
    error: str | None
    computed_at: datetime | None
    published_methodology: int | None
    published_score: int | None
    safety_score: int | None  # None too where the market was not scorable
    values: list[int | None]

    @property
    def status(self) -> Literal["ok", "failed"]:
        return "ok" if self.error is None else "failed"

    @property
    def factors(self) -> dict[str, int]:
        return {name: value for name, value in zip(scoring.WEIGHTS, self.values, strict=True) if value is not None}


class Market(Struct):
    id: str
    name: str
    chain: str
    adapter: str
    contract_id: str | None
    logo: str | None
    site: str | None
    docs: str | None
    deployed_on: DeployedOn | None
    findings: tuple[Finding, ...] = ()
    last_run: Run | None = None  # of any status
    last_success: Run | None = None

    @property
    def safety_score(self) -> int | None:
        return self.last_success.safety_score if self.last_success else None


class Standing(NamedTuple):
    market: Market
    explained: scoring.Score | None  # the prose of its last success. The score to show is the market's


async def markets(registry: Registry, only: str | None = None) -> list[Market]:
    """Those that are listed, by id, in one query."""
    newest: Composable = SQL("")
    if build := registry.build:
        newest = SQL(
            """, (select to_json(r) from ({runs} order by r.observation desc limit 1) r) as last_run,
               (select to_json(r) from ({runs} and r.observation = (
                   select max(observation) from {scores}
                   where {ours} and market = m.id and methodology = %(methodology)s)) r) as last_success"""
        ).format(runs=_runs(build, SQL("m.id")), scores=build.name_of(tables.Score.__table__), ours=_OURS)
    query = SQL("select m.* {} from ledgerfold.markets m where listed and id = coalesce(%(only)s, id) order by id")
    return await _read(registry, list[Market], query.format(newest), only=only)


async def standings(registry: Registry, only: str | None = None) -> list[Standing]:
    """Safest first, then those with no score, and by id among equals."""
    listed = await markets(registry, only)
    listed.sort(key=lambda market: 1 if market.safety_score is None else -market.safety_score)
    numbers = [market.last_success.observation for market in listed if market.last_success]
    scored = {
        seen.market: explain(seen, registry.methodology)
        for seen in await observations.numbered(registry.database, numbers)
        if isinstance(seen, Observed)
    }
    return [Standing(market, scored.get(market.id)) for market in listed]


async def history(
    registry: Registry, market: str, limit: int = RECENT_RUNS, after: int | None = None, descending: bool = True
) -> list[Run]:
    """`after` is the observation of the last run that was read in this order."""
    if not registry.build:
        return []
    query = SQL("{} and (%(after)s is null or r.observation {} %(after)s) order by r.observation {} limit %(limit)s")
    order = map(SQL, ("<", "desc") if descending else (">", "asc"))
    runs = query.format(_runs(registry.build, SQL("%(market)s")), *order)
    return await _read(registry, list[Run], runs, market=market, after=after, limit=limit)


async def recent_runs(registry: Registry, market: Market) -> list[Run]:
    """A run that was folded since the market was read is left out, so that these end at the score shown."""
    return await history(registry, market.id, after=market.last_run.observation + 1) if market.last_run else []


async def observation(database: Database, market: str, number: int) -> Observation | None:
    return next((seen for seen in await observations.numbered(database, [number]) if seen.market == market), None)


async def was_ever_listed(database: Database, market: str) -> bool:
    return bool(await database.rows("select 1 from ledgerfold.markets where id = %s", [market]))


def explain(seen: Observed, methodology: int) -> scoring.Score:
    """Prose is not stored. The function that gave the fold its numbers gives it, from the same observation."""
    return scoring.score(seen.adapter, scoring.decode_state(seen.adapter, bytes(seen.raw)), methodology)


def _runs(build: Build, market: Composable) -> Composable:
    """`limit` keeps the join a look-up for each run, whatever the statistics say."""
    return SQL(
        """select observation, run_at, error, computed_at, published_methodology, published_score, safety_score,
               array[collateral_safety, oracle_safety, admin_key_safety, liquidity_safety, utilization_safety] as values
           from {runs} r left join lateral (
               select safety_score,
                   collateral_safety, oracle_safety, admin_key_safety, liquidity_safety, utilization_safety
               from {scores} where (deployment, market, methodology, observation)
                   = (r.deployment, r.market, %(methodology)s, r.observation) limit 1
           ) s on true
           where {ours} and market = {market}"""
    ).format(
        runs=build.name_of(tables.Run.__table__),
        scores=build.name_of(tables.Score.__table__),
        ours=_OURS,
        market=market,
    )


async def _read(registry: Registry, shape: type[T], rows: Composable, **values: object) -> T:
    query = SQL("select to_json(array(select found from ({}) found))::text").format(rows)
    [(text,)] = await along_indexes(registry.database, query, {"methodology": registry.methodology, **values})
    return msgspec.json.decode(text, type=shape)
