from contextlib import suppress
from dataclasses import replace

import click

from ledgerfold.scripts.commands.common import configured

_TOUR = """
Ledgerfold demo. All of this data is simulated: it comes from no Stellar network.
Four tokens trade and a DAO lends, on a chain that closes a ledger every second.

  API docs    {url}/docs
  Status      {url}/api/v1/status
  Events      {url}/api/v1/events?order=desc&limit=10
  Live        curl -N {url}/api/v1/events/stream
  Read model  {url}/api/v1/models/token/accounts?contract={token}
  DAO totals  {url}/api/stats
  DAO loans   {url}/api/loans
  DAO live    curl -N {url}/api/stream

Ctrl-C stops it and deletes its database.
"""


@click.command()
def demo() -> None:
    """Index a simulated, living chain, with no set-up.

    It uses a throwaway database, and of all the settings reads only HOST, PORT and LOG_LEVEL.
    """
    with configured(only={"HOST", "PORT", "LOG_LEVEL"}) as settings:
        from ledgerfold.schema.embedded import temporary_postgres
        from ledgerfold.scripts.logs import erase_bars
        from ledgerfold.scripts.roles import start_api, start_chain, start_worker
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.tree import Tree

        with postgres(settings, temporary_postgres()) as conninfo, Tree() as tree:
            rpc, contracts = start_chain(tree).hear()
            simulated = replace(settings, soroban_rpc_url=rpc, poll_interval_ms=250)
            api = start_api(tree, settings, conninfo, simulated.endpoint)
            wanted = {contract: ["dao" if name == "DAO" else "token"] for name, contract in contracts.items()}
            start_worker(tree, simulated, conninfo, wanted)
            url = api.hear().replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
            tree.wait_for(lambda: _has_folded(conninfo) and _answers(f"{url}/ready"))
            erase_bars()
            click.echo(_TOUR.format(url=url, token=contracts["USDX"]))
            tree.wait()


def _has_folded(conninfo: str) -> bool:
    """Asks the database, because asking the API would fill its log."""
    import psycopg

    with psycopg.connect(conninfo) as connection, suppress(psycopg.errors.UndefinedTable):
        return connection.execute("select distinct build from ledgerfold.checkpoints").rowcount == 2  # token and dao
    return False


def _answers(url: str) -> bool:
    import urllib.request

    directly = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), directly.open(url, timeout=5):
        return True
    return False
