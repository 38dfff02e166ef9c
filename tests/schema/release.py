"""Makes this release's dump, and records the API's answers from it: python -m tests.schema.release

Run it before a release. The files of a version that is released never change again.
"""

import asyncio
import json
from importlib.metadata import version

import psycopg

from ledgerfold.indexer.simulator import Chain, Node, Simulator, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.markets import MarketActivity
from ledgerfold.indexer.stellar.position import ledger_of
from ledgerfold.schema.embedded import temporary_postgres
from ledgerfold.scripts.fixtures import empty_database
from tests.api.archived import ADMIN, ARCHIVE
from tests.api.serving import TOKEN, transfer
from tests.dao.folding import CONTRACT as IMPORTED
from tests.dao.old_backend import NOON, SINCE, Old, lend
from tests.dao.signing import ANA, DAO, join, publish
from tests.indexing import until
from tests.processes import Commands
from tests.risk.observing import serving_webhook
from tests.schema.dumps import RELEASES, dump, rows
from tests.schema.restored import FORK, SIGNED, ask, fork, serving_all

_WEBHOOK = '[[webhooks]]\nname = "paid"\nurl = "{0.url}"\nsecret_env = "HOOK"\nsymbol = "transfer"\nfrom_ledger = 1\n'
_MARKET = '[[markets]]\nid = "{0.id}"\nname = "{0.name}"\nadapter = "{0.adapter}"\ncontractId = "{0.contract_id}"\n'
# What depends on the clock, or on a worker being there. `contracts` holds the staleness of each.
_PASSING = {"workerAlive", "contracts", "secondsSinceUpdate", "indexerStale", "estimatedLagSeconds"}


async def live(conninfo, old_conninfo, chain, node, markets, market_node, hook, ledgerfold):
    """Everything that leaves a trace in a database happens once."""

    async def run(*arguments, **variables):
        done = await asyncio.to_thread(ledgerfold.run, *arguments, **variables)
        assert done.code == 0, done.stderr

    async def caught_up():
        await until(lambda: (ledgerfold.get("/api/v1/status") or {}).get("foldedLedger") == chain.latest)

    lend(chain)
    with psycopg.connect(old_conninfo, autocommit=True) as connection:
        old = Old(old_conninfo, connection)
        old.sql(SINCE)
        old.index(chain)
        old.insert("admin_audit_log", admin_address=ANA.address, action="clear_reorg", payload={}, created_at=NOON)
    await run("import-ourdao", old_conninfo)

    transfer(chain, amount=1)
    backfilled = str(chain.close())
    activity = DaoActivity(chain, DAO)
    for _ in range(12):
        activity.add_ledger()
        chain.close()
    join(chain, ANA.address)
    transfer(chain, amount=10**30)
    for symbol in ("joined", "staked"):
        publish(chain, symbol, xdr.void())  # to be quarantined
    chain.close()

    (ledgerfold.folder / "ledgerfold.toml").write_text(
        f'watch = ["{DAO}=dao", "{IMPORTED}=dao", "{TOKEN}=token"]\n'
        + _WEBHOOK.format(hook)
        + "".join(_MARKET.format(each) for each in markets)
    )
    # The built-in markets are not on this chain, so their runs fail, and the alerts find nobody to take them.
    await run(
        *("risk", "run", "--once"),
        RISK_RPC_URL=market_node.url,
        RISK_HORIZON_URL=market_node.url,
        RISK_REQUESTS_PER_SECOND=0,
        RISK_RETRY_ATTEMPTS=1,
        RISK_ALERT_THRESHOLD=1,
        RISK_ALERT_WEBHOOK_URL=f"http://127.0.0.1:{ledgerfold.refused_port}",
        EXTERNAL_SOURCE_ARCHIVE_ENABLED="false",
    )
    running = ledgerfold.start("run", START_LEDGER=int(backfilled) + 1)
    await caught_up()
    await run("backfill", "--watch", f"{TOKEN}=token", "--from", backfilled, "--to", backfilled)

    with chain.lock:
        node.nodes = [Node(retention=30)]
        chain.close(FORK - 1 - chain.latest)
    await until(lambda: rows(conninfo, "select count(*) = 3 from ledgerfold.coverage where kind = 'gap'")[0][0])
    await run("gap", "accept")
    transfer(chain, amount=2)
    chain.close()
    transfer(chain, amount=20)  # to be orphaned
    chain.close()
    await caught_up()
    fork(chain)
    await until(lambda: rows(conninfo, "select 1 from ledgerfold.epochs"))
    await caught_up()
    await until(lambda: hook.bodies and hook.bodies[-1]["data"]["data"] == "200")
    await until(lambda: not rows(conninfo, "select 1 from ledgerfold.unsealed"))
    assert await asyncio.to_thread(running.stop) == 0

    replies = rows(
        conninfo, "select reply_id from ledgerfold.receipts join ledgerfold.pages p on p.id = page order by page"
    )
    held, expired = replies[-1][0], replies[0][0]
    rows(conninfo, "update ledgerfold.responses set expires_at = now() where id = %s", [expired])
    async with serving_all(conninfo) as api:
        decision = {"ids": [1], "resolution": "ignored", "note": "Sent by mistake, née “test”."}
        for response in (
            await api.patch(f"{ARCHIVE}/{held}/retention", json={"retentionDays": None}, headers=ADMIN),
            await api.post(f"{ARCHIVE}/prune", headers=ADMIN),
            await ANA.send(api, "PATCH", "/api/notifications/read-all", params={"address": ANA.address}),
            await ANA.send(api, "POST", "/api/admin/failed-events/batch-resolve", json=decision),
        ):
            response.raise_for_status()
        return await answers(api, held, markets)


async def answers(api, held, markets):
    transfers = await api.event_ids(contract=TOKEN)
    paths = {
        "facts": [
            f"/api/v1/events?contract={TOKEN}",
            f"/api/v1/events?contract={IMPORTED}",
            f"/api/v1/events?address={ANA.address}",
            "/api/v1/events?orphaned=true",
            f"/api/v1/digest?contract={DAO}&toLedger={ledger_of(transfers[1])}",
            f"/api/v1/digest?contract={TOKEN}&fromLedger={FORK}",
            f"/api/v1/events/{transfers[-1]}/provenance",
            f"{ARCHIVE}/{held}",
            f"{ARCHIVE}/{held}/body",
            "/api/admin/failed-events",
            SIGNED,
        ],
        "token": ["/api/v1/models/token/accounts"],
        "dao": [
            f"/api/notifications?address={ANA.address}",
            *(
                f"/api/{path}?contract={contract}"
                for path in ("members", "loans", "proposals/loan", "proposals/treasury", "interest", "stats")
                for contract in (DAO, IMPORTED)
            ),
        ],
        "risk": [
            "/api/v1/protocols",
            *(f"/api/v1/protocol/{market}" for market in (markets[0].id, markets[-1].id, "blend")),
        ],
    }
    return {group: {path: lasting(await ask(api, path)) for path in each} for group, each in paths.items()}


def lasting(answer):
    if isinstance(answer, dict):
        return {key: lasting(value) for key, value in answer.items() if key not in _PASSING}
    return list(map(lasting, answer)) if isinstance(answer, list) else answer


async def main():
    chain, market_chain = Chain(), Chain()
    markets = MarketActivity(market_chain).targets
    with (
        temporary_postgres() as conninfo,
        empty_database(conninfo) as old_conninfo,
        Simulator(chain, nodes=[Node(archive=True)], metadata_bytes=100) as node,
        Simulator(market_chain) as market_node,
        Commands(
            DATABASE_URL=conninfo,
            SOROBAN_RPC_URL=node.url,
            REORG_POLICY="recover",
            RATE_LIMIT_MAX=10**6,
            HOOK="whsec_" + "A" * 32,
        ) as ledgerfold,
    ):
        async with serving_webhook() as hook:
            answered = await live(conninfo, old_conninfo, chain, node, markets, market_node, hook, ledgerfold)
        name = version("ledgerfold")
        (RELEASES / f"{name}.sql").write_text(dump(conninfo, "--rows-per-insert=1000"), "utf-8")
        (RELEASES / f"{name}.json").write_text(json.dumps(answered, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    asyncio.run(main())
