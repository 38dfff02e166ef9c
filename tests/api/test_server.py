import asyncio
import signal
import socket
import sys
from contextlib import asynccontextmanager

import pytest

from ledgerfold.api.server import ApiSettings, run_api
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import ORIGIN
from ledgerfold.schema.errors import LedgerfoldError
from tests.api.serving import TOKEN, Client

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
