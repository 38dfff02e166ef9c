from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from ledgerfold.indexer.simulator import xdr

A, B, C = (xdr.contract(number) for number in (1, 2, 3))


def emit(chain, *contracts, each=1, ledgers=1):
    """Closes ledgers in which each contract emits events, all in one transaction. Returns the ids."""
    ids = []
    for _ in range(ledgers):
        for contract in contracts:
            ids += [chain.emit(contract, [xdr.symbol("ping")], xdr.u32(n), same_transaction=n > 0) for n in range(each)]
        chain.close()
    return ids


async def watch(indexer, *contracts):
    await indexer.watch({contract: [] for contract in contracts})


async def index(indexer, *contracts):
    await watch(indexer, *contracts)
    await indexer.catch_up()
    return await indexer.logged_ids()


async def seen(indexer, look):
    """Runs the worker until something shows in the coverage, and returns it."""

    async def condition():
        return look(await indexer.coverage())

    return await indexer.run_until(condition)


def pages_asked(node):
    return [request.params for request in node.requests if request.method == "getEvents"]


def alarms(logs):
    return [line for line in logs if line["log_level"] in ("warning", "error")]


@asynccontextmanager
async def serving(respond):
    """A loopback server for replies that the simulator does not give. Yields its URL."""

    async def handle(request):
        response = respond(request)
        return response if isinstance(response, web.Response) else web.json_response(response)

    async with RawTestServer(handle, host="127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.port}"
