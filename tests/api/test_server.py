import asyncio
import signal
import socket
import sys
from contextlib import asynccontextmanager

import pytest

from ledgerfold.api import site
from ledgerfold.api.app import create_app
from ledgerfold.api.server import ApiSettings, run_api
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import ORIGIN
from ledgerfold.readmodel import state
from ledgerfold.schema.errors import LedgerfoldError
from tests.api.serving import TOKEN, Client, serving
from tests.indexing import until

PROGRAM = """
import logging, sys, structlog
from ledgerfold.api.server import ApiSettings, run_api
from ledgerfold.scripts.running import run_until_signal
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
run_until_signal(lambda: run_api(sys.argv[1], [], ApiSettings(port=0), lambda url: print(url, flush=True)))
"""


@asynccontextmanager
async def server_process(conninfo):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", PROGRAM, conninfo, stdout=pipe, stderr=pipe)
    try:
        async with Client(base_url=(await process.stdout.readline()).decode().strip(), trust_env=False) as api:
            await api.until_migrated()
            yield process, api
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_sigterm_ends_the_server_cleanly_with_a_client_that_never_reads(database_url, indexer, chain):
    for _ in range(300):
        chain.emit(TOKEN, [xdr.symbol("big")], xdr.binary(bytes(16_000)))
    chain.close()
    await indexer.watch({TOKEN: []})
    await indexer.catch_up()
    async with server_process(database_url) as (process, api):
        with api.deaf_stream(f"cursor={ORIGIN}"):
            async with api.listen(cursor=ORIGIN) as listener:
                await listener.ids(300)
                process.send_signal(signal.SIGTERM)
                with pytest.raises(StopAsyncIteration):
                    await listener.frame()
            assert (await process.communicate(), process.returncode) == ((b"", b""), 0)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
async def test_nothing_holds_the_port_once_the_process_has_ended(database_url, number, code):
    async with server_process(database_url) as (process, api):
        process.send_signal(number)
        assert await process.wait() == code
        socket.create_server(("127.0.0.1", api.base_url.port)).close()


async def test_a_second_server_on_a_port_is_refused(api, database_url):
    with pytest.raises(LedgerfoldError, match=f"Port {api.base_url.port} on 127.0.0.1 is already in use"):
        await run_api(database_url, [], ApiSettings(port=api.base_url.port))


async def test_a_database_from_a_newer_release_ends_the_server(database, database_url):
    await database.rows("insert into ledgerfold.migrations values ('9999_future')")
    with pytest.raises(LedgerfoldError, match="newer release"):
        await run_api(database_url, [], ApiSettings(port=0))


async def test_a_running_server_ends_once_a_newer_release_has_migrated(database, database_url):
    async with server_process(database_url) as (process, api), api.listen() as listener:
        await database.rows("insert into ledgerfold.migrations values ('9999_future')")
        with pytest.raises(StopAsyncIteration):
            await listener.frame()
        _, errors = await process.communicate()
        assert (process.returncode, b"made by a newer release" in errors) == (1, True)


async def test_the_server_outlives_a_primary_that_is_replaced_while_it_hangs(database, database_url, monkeypatch):
    monkeypatch.setattr(state, "_SNAPSHOT", f"{state._SNAPSHOT} || (select count(*) from gate)")
    backends = []
    monkeypatch.setattr(site, "create_app", lambda backend: backends.append(backend) or create_app(backend))

    async def hangs():
        return await database.rows("select 1 from pg_locks where relation = 'gate'::regclass and not granted")

    async def is_renewed():
        return backends[-1] is not backends[0] and backends[-1].database.migrated

    await database.rows("create table gate ()")
    async with serving(database_url) as api:
        async with database.transaction() as gate:
            await gate.execute("lock gate")
            await until(hangs)
            backends[0].database.replaced.set()
            await until(is_renewed)
        assert await api.event_ids() == []


async def test_an_ipv6_listener_takes_ipv4_clients_too(database, database_url):
    """As `::` must. This address stands in for it, because it stays on loopback."""
    async with serving(database_url, host="::ffff:127.0.0.1") as api:
        assert (await api.get(f"http://127.0.0.1:{api.base_url.port}/health")).status_code == 200
