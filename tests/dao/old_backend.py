"""The database of an ourdao-backend, and a history to fill it with."""

import base64
from datetime import UTC, datetime

from psycopg.types.json import Jsonb

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.position import end_of
from ledgerfold.indexer.stellar.values import to_javascript
from ledgerfold.scripts.importing import import_ourdao
from tests.dao.writing import CONTRACT, emit

ANA, BO, TOKEN = xdr.account(1), xdr.account(2), xdr.contract(9)
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)

EARLIEST = """
    create table events (id text primary key, ledger bigint, closed_at timestamptz, contract_id text, symbol text,
        topics jsonb, data jsonb, tx_hash text);
    create table indexer_cursor (id int default 1, paging_token text);
    create table notifications (id serial, address text, ledger bigint, tx_hash text, read boolean);"""
SINCE = """
    alter table events add decode_error text, add folded_at timestamptz;
    alter table indexer_cursor drop id, add contract_id text;
    alter table notifications add event_id text;
    create table failed_events (id serial, event_id text, error text, created_at timestamptz default now(),
        resolved_at timestamptz, resolution text, resolution_note text);
    create table admin_audit_log (id serial, admin_address text, action text, ip_address text, payload jsonb,
        created_at timestamptz default now());
    create table reorg_halts (id serial, contract_id text, last_ledger bigint, detail text,
        detected_at timestamptz default now(), cleared_at timestamptz);"""


class Old:
    """It starts in the earliest layout, which `SINCE` brings up to the latest."""

    def __init__(self, url, connection):
        self.url, self.sql = url, connection.execute
        self.sql(EARLIEST)

    def insert(self, table, **row):
        values = [Jsonb(each) if isinstance(each, list | dict) else each for each in row.values()]
        places = ", ".join(["%s"] * len(row))
        self.sql(f"insert into {table} ({', '.join(row)}) values ({places}) on conflict do nothing", values)

    def derived(self, table, *rows):
        """A derived table with only the columns that a test cares for."""
        types = {int: "numeric", bool: "boolean"}
        self.sql(
            f"create table {table} ({', '.join(f'{k} ' + types.get(type(v), 'text') for k, v in rows[0].items())})"
        )
        for row in rows:
            self.insert(table, **row)

    def log(self, events):
        for event in events:
            topics = [to_javascript(base64.b64decode(each)) for each in event["topic"]]
            data = to_javascript(base64.b64decode(event["value"]))
            self.insert(
                "events",
                id=event["id"],
                ledger=event["ledger"],
                closed_at=event["ledgerClosedAt"],
                contract_id=event["contractId"],
                symbol=topics[0],
                topics=topics,
                data=data if isinstance(data, list) else [data],
                tx_hash=event["txHash"],
            )

    def index(self, chain, token=None):
        self.log(chain.events)
        self.sql("delete from indexer_cursor")
        self.insert("indexer_cursor", contract_id=CONTRACT, paging_token=token or end_of(chain.latest))

    async def move_into(self, database):
        said = []
        await import_ourdao(self.url, database, said.append)
        return "\n".join(said)


def join(chain, *numbers, **options):
    """Each in a ledger of its own."""
    for number in numbers:
        emit(chain, "joined", xdr.account(number), 100, **options)
        chain.close()


def lend(chain):
    """In g1: a staked vote, a loan that is repaid, and a private ballot."""
    first = xdr.u32(0)
    emit(chain, "init", xdr.vec(xdr.address(ANA)), xdr.u32(5100), 100, TOKEN)
    join(chain, 1, 2)
    emit(chain, "name_reg", xdr.string("ana\u009b"), ANA)
    emit(chain, "staked", BO, 200, 200)
    emit(chain, "loan_req", first, ANA, 10**30, 10**30 + 10)
    emit(chain, "loan_vote", first, BO, True)
    emit(chain, "loan_appr", first, ANA, 10**30, same_operation=True)
    emit(chain, "interest", 10, 2)
    emit(chain, "loan_rpy", first, ANA, 10**30 + 10, same_operation=True)
    emit(chain, "tre_prop", first, 5, BO, True)
    emit(chain, "revealed", first, ANA, True)
    emit(chain, "tre_vote", first, ANA, True, same_operation=True)
    chain.close(3)
