"""A scripted reader and a webhook on loopback, for tests of the run loop."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

import msgspec
from aiohttp import web

from ledgerfold.indexer.markets import observations
from ledgerfold.indexer.markets.attempts import Budget
from ledgerfold.indexer.markets.evidence import Evidence
from ledgerfold.indexer.markets.observer import Observer
from ledgerfold.indexer.markets.reader import Reading
from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.indexer.markets.states import BlendState
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.readmodel.risk.publishing import publish

HANG = object()
RESERVE = {
    "asset": xdr.contract(3),
    "config": {"decimals": 7, "cFactor": "1", "lFactor": "1", "util": "1", "maxUtil": "9000000", "enabled": True},
    "data": {"dRate": str(10**12), "bRate": str(10**12), "bSupply": str(10**12), "dSupply": str(10**11)},
    "price": {"value": str(10**7), "timestamp": 1000},
    "priceConfig": {"upstreamAsset": "Other:USD", "oracleIndex": 0, "maxDev": 10},
}
STATE = msgspec.convert(
    {
        "poolId": xdr.contract(1),
        "oracleId": xdr.contract(2),
        "oracleDecimals": 7,
        "status": 1,
        "minCollateral": "50000000",
        "admin": {"address": xdr.contract(4), "isContract": True, "account": None},
        "oracleConfig": {"maxAge": 900, "baseAssets": [], "oracles": []},
        "reserves": [RESERVE],
        "fetchedAt": 1000,
    },
    BlendState,
)
READING = Reading(STATE, 7, 9, datetime.fromtimestamp(1000, UTC), (Evidence(UUID(int=1), bytes(32)),))


class Script:
    """A reader. Each market meets the errors listed for it, one for each attempt, and then succeeds."""

    def __init__(self, **steps):
        self.steps, self.asked, self.cancelled = steps, [], Counter()

    def cycle(self, targets, run_id=None):
        return self

    async def read(self, target):
        self.asked.append(target.id)
        step = steps.pop(0) if (steps := self.steps.get(target.id)) else None
        if isinstance(step, Exception):
            raise step
        if step:
            try:
                await (asyncio.Event() if step is HANG else step).wait()
            except asyncio.CancelledError:
                self.cancelled[target.id] += 1
                raise
        return READING


def observer(database, script, markets="a", **settings):
    targets = tuple(Target(each, each.upper(), "BlendAdapter", xdr.contract(1)) for each in markets)
    unused = Endpoint("http://127.0.0.1:1/sesame-key")  # a script makes no call
    registry = Registry(unused, unused, targets, **{"budget": Budget(base_delay=0)} | settings)
    return Observer(database, registry, script, partial(publish, methodology=1))


async def logged(database):
    return [observations.decode(each) for _, _, each in await observations.documents(database, 0, 10**6, 10**6)]


class Webhook:
    def __init__(self):
        self.status, self.refused, self.bodies = 204, 0, []

    async def take(self, request):
        body = json.loads(await request.read())
        if self.status == 204:
            self.bodies.append(body)
        else:
            self.refused += 1
        return web.Response(status=self.status)

    @property
    def posts(self):
        return [[(each["protocolId"], each["kind"]) for each in body["alerts"]] for body in self.bodies]


@asynccontextmanager
async def serving_webhook():
    webhook, app = Webhook(), web.Application()
    app.router.add_post("/hook-secret", webhook.take)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    webhook.url = f"http://127.0.0.1:{runner.addresses[0][1]}/hook-secret"
    webhook.endpoint = Endpoint(webhook.url)
    try:
        yield webhook
    finally:
        await runner.cleanup()
