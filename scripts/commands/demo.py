import secrets
from contextlib import suppress
from dataclasses import replace

import click

from ledgerfold.scripts.commands.common import configured

_TOUR = """
Ledgerfold demo. All of this data is simulated: it comes from no Stellar network.
Four tokens trade, a DAO lends and four markets are scored, on a chain that closes a ledger every second.

  API docs    {url}/docs
  Status      {url}/api/v1/status
  Events      {url}/api/v1/events?order=desc&limit=10
  Live        curl -N {url}/api/v1/events/stream
  Read model  {url}/api/v1/models/token/accounts?contract={token}
  DAO totals  {url}/api/stats
  DAO loans   {url}/api/loans
  DAO live    curl -N {url}/api/stream
  Markets     {url}/api/v1/protocols
  A score     {url}/api/v1/protocol/{market}
  Archive     {url}/admin/external-source-archive
  Its key     {key}

Ctrl-C stops it and deletes its database.

Open the console: {url}
"""


@click.command()
def demo() -> None:
    """Index a simulated, living chain, with no set-up.

    It uses a throwaway database, and of all the settings reads only HOST, PORT and LOG_LEVEL.
    """
    with configured(only={"HOST", "PORT", "LOG_LEVEL"}) as settings:
        from ledgerfold.api.keys import Key, Scope
        from ledgerfold.schema.embedded import temporary_postgres
        from ledgerfold.scripts.logs import erase_bars
        from ledgerfold.scripts.registry import registry_of
        from ledgerfold.scripts.roles import start_api, start_chain, start_worker
        from ledgerfold.scripts.running import postgres
        from ledgerfold.scripts.tree import Tree

        with postgres(settings, temporary_postgres()) as conninfo, Tree() as tree:
            rpc, contracts, markets = start_chain(tree).hear()
            simulated = replace(
                settings,
                soroban_rpc_url=rpc,
                poll_interval_ms=250,
                risk_rpc_url=rpc,
                risk_horizon_url=rpc,
                risk_interval_ms=10_000,
                risk_requests_per_second=0,
            )
            key = secrets.token_hex(16)
            api = start_api(tree, replace(settings, api_keys=(Key.of(key, *Scope),)), conninfo, simulated.endpoint)
            wanted = {contract: ["dao" if name == "DAO" else "token"] for name, contract in contracts.items()}
            start_worker(tree, simulated, conninfo, wanted, registry=registry_of(simulated, markets))
            url = api.hear().replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
            tree.wait_for(lambda: _has_folded(conninfo) and _answers(f"{url}/ready"))
            erase_bars()
            click.echo(_TOUR.format(url=url, key=key, token=contracts["USDX"], market=markets[0].id))
            tree.wait()


def _has_folded(conninfo: str) -> bool:
    """Asks the database, because asking the API would fill its log."""
    import psycopg

    with psycopg.connect(conninfo) as connection, suppress(psycopg.errors.UndefinedTable):
        return connection.execute("select distinct build from ledgerfold.checkpoints").rowcount == 3  # token, dao, risk
    return False


def _answers(url: str) -> bool:
    import urllib.request

    directly = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), directly.open(url, timeout=5):
        return True
    return False
