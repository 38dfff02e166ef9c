"""A workload that nothing was tuned to: recorded mainnet events, repeated under new ids, with `--watch all`."""

import base64
import json
import sys
from functools import partial
from hashlib import sha256
from itertools import count, groupby, islice
from operator import itemgetter
from statistics import median
from time import gmtime, strftime

import msgspec

from ledgerfold.indexer.simulator import Chain, SimulatorProcess
from tests.bench import dao, rig
from tests.indexing import SHARED

RECORDED = SHARED / "data/chain/events.jsonl"
EVENTS = 250_000
FIRST_LEDGER, FIRST_CLOSE = 60_000_000, 1_767_225_600


def repeated(events):
    """Each recorded ledger again and again, with new numbers and transaction hashes, and the same addresses."""
    recorded = [each for each in map(json.loads, RECORDED.read_text().splitlines()) if each["_network"] == "mainnet"]

    def endless():
        ledgers = count(FIRST_LEDGER)
        while True:
            for (_, originals), ledger in zip(groupby(recorded, itemgetter("ledger")), ledgers, strict=False):
                closed_at = strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(FIRST_CLOSE + 5 * (ledger - FIRST_LEDGER)))
                for event in originals:
                    yield event | {
                        "id": f"{ledger << 32 | int(event['id'][:19]) % 2**32:019}{event['id'][19:]}",
                        "ledger": ledger,
                        "ledgerClosedAt": closed_at,
                        "txHash": sha256(f"{ledger} {event['txHash']}".encode()).hexdigest(),
                    }

    return islice(endless(), events)


def chain_of(events):
    return Chain.from_events(repeated(events), network="mainnet")


def checksum(rows):
    digest = sha256()
    for row in rows:
        digest.update(repr(row).encode())
    return digest.hexdigest()


def as_sent(event):
    topics, value = list(map(base64.b64decode, event["topic"])), base64.b64decode(event["value"])
    fields = itemgetter("id", "ledgerClosedAt", "contractId", "txHash", "inSuccessfulContractCall")
    return (*fields(event), topics, value)


def as_logged(bench):
    """Read in plain SQL, as an auditor would, with none of the code that wrote it."""
    rows = bench.database.execute(
        """select position, to_char(closed_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), address,
               encode(tx_hash, 'hex'), successful, topics, value
           from ledgerfold.log join ledgerfold.contracts on id = contract order by position"""
    )
    for position, *fields, topics, value in rows:
        event_id = f"{int.from_bytes(position[:8]):019}-{int.from_bytes(position[8:]):010}"
        yield event_id, *fields, msgspec.msgpack.decode(topics), value


def storage(postgres, simulator, last_ledger):
    """Bytes for each event with the token projection. Pages are of a real ledger's size, so no reply repeats itself."""
    size_of = """select sum(pg_total_relation_size(oid))::bigint from pg_class
                 where relkind = 'r' and relnamespace::regnamespace || '.' || relname like %s"""
    with rig.fresh_bench(postgres, EVENTS_PAGE_LIMIT=1000) as bench:

        def value(query, *params):
            return bench.database.execute(query, params).fetchone()[0]

        began = value("select pg_current_wal_lsn()::text")
        rig.catch_up(bench, simulator, "all=token", last_ledger)
        return {
            "the token read model": value(size_of, f"{bench.live_schema('token')}.%") / EVENTS,
            "the archive": value(size_of, "ledgerfold.responses") / EVENTS,
            "the whole database": value(size_of, "ledgerfold%") / EVENTS,
            "the WAL": value("select (pg_current_wal_lsn() - %s::pg_lsn)::bigint", began) / EVENTS,
        }


def run(postgres, report, options):
    if not RECORDED.exists():
        print("The recorded events are not beside the checkout, so the mainnet mix is skipped.", file=sys.stderr)
        return
    chain, expected, samples = chain_of(EVENTS), checksum(map(as_sent, repeated(EVENTS))), []
    with SimulatorProcess(partial(chain_of, EVENTS)) as simulator:
        for _ in range(options.runs):
            with rig.fresh_bench(postgres) as bench:
                seconds, _ = rig.catch_up(bench, simulator, "all", chain.latest, reached=rig.Bench.has_logged)
                assert checksum(as_logged(bench)) == expected, "the log is wrong"
                samples.append((EVENTS / seconds, EVENTS / dao.bare_copy(bench, chain), dao.log_bytes(bench) / EVENTS))
        stored = storage(postgres, simulator, chain.latest)
    catch_up, copy, log_bytes = map(median, zip(*samples, strict=True))
    report.figure("Mainnet mix with --watch all, catch-up", f"{catch_up:,.0f} events/s")
    report.ratio(f"Catch-up to a bare COPY's {copy:,.0f}/s", catch_up / copy)
    report.ratio("Bytes per event, in the log and its indexes", log_bytes)
    for place, size in stored.items():
        report.figure(f"With all=token, in {place}", f"{size:,.0f} bytes")
