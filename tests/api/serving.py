"""A real server on loopback, and clients for it."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager, suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from ledgerfold.api.server import ApiSettings, run_api
from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.token import token
from ledgerfold.schema.tasks import background, first_of
from tests.indexing import until

TOKEN, OTHER = xdr.contract(1), xdr.contract(2)
ANA, BO, CY = xdr.account(1), xdr.account(2), xdr.account(3)
UNLIMITED = {"rate_limit": 10**9, "rate_limit_events": 10**9, "max_streams_per_ip": 10**9}


def transfer(chain, sender=ANA, recipient=BO, amount=5, contract=TOKEN, **options):
    topics = [xdr.symbol("transfer"), xdr.address(sender), xdr.address(recipient)]
    return chain.emit(contract, topics, xdr.i128(amount), **options)


class Client(httpx.AsyncClient):
    async def json(self, path, **params):
        response = await self.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    async def refusal(self, url):
        response = await self.get(url)
        return response.status_code, response.json()["code"], response.json()["error"]

    async def everything(self, path, **params):
        """The items of every page."""
        items = []
        while (page := await self.json(path, **params))["items"]:
            items += page["items"]
            params["cursor"] = page["nextCursor"]
        assert page["nextCursor"] is None
        return items

    async def event_ids(self, **params):
        return [item["id"] for item in await self.everything("/api/v1/events", **params)]

    async def metric(self, name, prefix="ledgerfold", **labels):
        families = text_string_to_metric_families((await self.get("/metrics")).text)
        samples = [sample for family in families for sample in family.samples]
        return next((s.value for s in samples if (s.name, s.labels) == (f"{prefix}_{name}", labels)), None)

    async def until_streams(self, count):
        async def reached():
            return await self.metric("streams") == count

        await until(reached)

    async def until_migrated(self):
        async def migrated():
            return (await self.get("/api/v1/status")).status_code == 200

        await until(migrated)

    @asynccontextmanager
    async def listen(self, last_event_id=None, **params):
        headers = {"last-event-id": last_event_id} if last_event_id else {}
        async with self.stream("GET", "/api/v1/events/stream", params=params, headers=headers) as response:
            assert response.status_code == 200
            listener = Listener(response)
            assert (await listener.frame()).keys() == {"id"}
            yield listener

    def deaf_stream(self, query=""):
        """A socket that asks for a stream, and reads nothing."""
        deaf = socket.socket()
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.connect((self.base_url.host, self.base_url.port))
        deaf.sendall(f"GET /api/v1/events/stream?{query} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
        return deaf


class Listener:
    def __init__(self, response):
        self.headers, self.last_id = response.headers, None
        self._lines = response.aiter_lines()

    async def frame(self):
        fields = {}
        while line := await anext(self._lines):
            name, _, value = line.partition(": ")
            fields[name] = value
        self.last_id = fields.get("id", self.last_id)
        return fields

    async def items(self, count):
        frames = [await self.frame() for _ in range(count)]
        assert all(frame.keys() == {"id", "data"} for frame in frames)
        return [json.loads(frame["data"]) for frame in frames]

    async def ids(self, count):
        return [item["id"] for item in await self.items(count)]


@asynccontextmanager
async def serving(conninfo, projections=(token,), **settings):
    chosen = ApiSettings(port=0, **UNLIMITED | settings)
    url = asyncio.get_running_loop().create_future()
    async with background(run_api(conninfo, projections, chosen, url.set_result)) as server:
        base_url = await first_of(url, asyncio.shield(server))
        async with Client(base_url=base_url, timeout=30, trust_env=False, verify=False) as client:
            yield client


class Relay:
    """Stands between a server and Postgres, so that a test can cut that one link."""

    def __init__(self, info):
        self._host, self._port = info.host, info.port
        self._writers = []
        self.up = True

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.cut()

    def cut(self):
        self.up = False
        while self._writers:
            self._writers.pop().close()

    async def _accept(self, reader, writer):
        if not self.up:
            return writer.close()
        if self._host.startswith("/"):
            far_reader, far_writer = await asyncio.open_unix_connection(f"{self._host}/.s.PGSQL.{self._port}")
        else:
            far_reader, far_writer = await asyncio.open_connection(self._host, self._port)
        self._writers += [writer, far_writer]
        return await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()
