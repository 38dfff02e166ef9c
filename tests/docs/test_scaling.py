"""The two commands of docs/scaling.md, with a real primary and replica in place of its hosts."""

import re
import shlex
from urllib.parse import quote

from ledgerfold.indexer.simulator import xdr
from ledgerfold.schema.embedded.cluster import SUPERUSER
from tests.docs.pages import block
from tests.processes import Commands
from tests.replication import servers


def test_a_worker_finds_the_primary_among_its_hosts_and_an_api_serves_with_a_replica(chain, node):
    def start(holding):
        line = block("docs/scaling.md", "sh", holding)
        for written, ours in places.items():
            line = line.replace(written, ours)
        assert re.fullmatch(r"([^@]*@%2F)+[^@]*", line), f"Replace each of its hosts: {line}"
        *assignments, _, command = shlex.split(line)
        return ledgerfold.start(command, **dict(each.split("=", 1) for each in assignments))

    sent = chain.emit(xdr.contract(1), [xdr.symbol("ping")], xdr.void())
    chain.close()
    with servers() as server, Commands(SOROBAN_RPC_URL=node.url, RATE_LIMIT_MAX=10**6) as ledgerfold:
        primary = server()
        first, second = (quote(str(each.socket_folder), safe="") for each in (primary, server(replica_of=primary)))
        places = {
            "api@primary/ledgerfold": f"{SUPERUSER}@{first}/postgres",
            "api@replica/ledgerfold": f"{SUPERUSER}@{second}/postgres",
            "ledgerfold@db1,db2/ledgerfold": f"{SUPERUSER}@{second},{first}/postgres",
        }
        (ledgerfold.folder / "ledgerfold.toml").write_text('watch = ["all"]')
        with start("ledgerfold worker"), start("ledgerfold api") as api:
            items = api.until(lambda: (ledgerfold.get("/api/v1/events") or {}).get("items"))
    assert [each["id"] for each in items] == [sent]
