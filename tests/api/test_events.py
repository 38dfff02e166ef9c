import base64
import itertools
import json
import random

from ledgerfold.indexer import feed, postings
from ledgerfold.indexer.simulator import Chain, Simulator, xdr
from ledgerfold.indexer.stellar.addresses import from_strkey
from ledgerfold.indexer.stellar.position import END, ORIGIN, end_of, ledger_of, pack
from tests.api.serving import ANA, BO, CY, OTHER, TOKEN, transfer
from tests.indexing import SHARED, Indexer, needs_shared

EVENTS = "/api/v1/events"


async def index(indexer, *contracts):
    indexer.chain.close()
    await indexer.watch({each: [] for each in contracts})
    await indexer.catch_up()


async def test_an_item_holds_the_decoded_event_and_its_xdr(api, indexer, chain):
    sent = transfer(chain, amount=-(2**127))
    await index(indexer, TOKEN)
    [raw] = chain.events
    item = {
        "id": sent,
        "ledger": raw["ledger"],
        "closedAt": raw["ledgerClosedAt"],
        "contractId": TOKEN,
        "txHash": raw["txHash"],
        "symbol": "transfer",
        "topics": ["transfer", ANA, BO],
        "data": str(-(2**127)),
        "topicsXdr": raw["topic"],
        "valueXdr": raw["value"],
        "decodeError": None,
    }
    assert await api.json(EVENTS) == {"items": [item], "nextCursor": sent}


async def test_only_the_part_that_does_not_decode_is_null(api, indexer, chain):
    chain.emit(TOKEN, [xdr.symbol("odd"), b"\0\0\0\x63"], xdr.u32(7))
    chain.emit(TOKEN, [xdr.symbol("odd")], "not base64!", type="system")
    await index(indexer, TOKEN)
    first, second = await api.everything(EVENTS)
    assert (first["topics"], first["data"]) == (["odd", None], 7)
    assert first["decodeError"] == "topic 1: unknown kind of value 99"
    assert (second["topics"], second["data"], second["valueXdr"]) == (["odd"], None, "not base64!")
    assert second["decodeError"].startswith("data: ")
    assert second["system"] is True


async def test_every_mix_of_filters_pages_each_match_once_in_both_orders(api, indexer, chain, monkeypatch):
    monkeypatch.setattr(feed, "WINDOW", 3)
    choose, emitted = random.Random(1).choice, []
    for number in range(90):
        contract, symbol = choose([TOKEN, TOKEN, OTHER]), choose(["a", "a", "b"])
        named, nested = choose([ANA, BO]), choose([ANA, BO, CY])
        topics, value = [xdr.symbol(symbol), xdr.address(named)], xdr.vec(xdr.address(nested))
        chain.emit(contract, topics, value, same_transaction=number % 10 > 0)
        emitted.append({"contract": [contract], "symbol": [symbol], "address": [named, nested]})
    await index(indexer, TOKEN, OTHER)
    for facts, event in zip(emitted, chain.events, strict=True):
        facts |= {"tx": [event["txHash"]], "id": event["id"]}
    choices = {"contract": [OTHER], "symbol": ["a"], "address": [ANA, CY], "tx": emitted[45]["tx"]}
    for values in itertools.product(*([None, *each] for each in choices.values())):
        wanted = {name: value for name, value in zip(choices, values, strict=True) if value}
        expected = [facts["id"] for facts in emitted if all(value in facts[name] for name, value in wanted.items())]
        assert await api.event_ids(limit=7, **wanted) == expected
        assert await api.event_ids(limit=7, order="desc", **wanted) == expected[::-1]


async def test_an_address_filter_is_not_fooled_by_checksums_repeats_or_bytes(api, indexer, chain, database):
    hers, not_hers = transfer(chain, ANA, BO), transfer(chain, BO, CY)
    blob = chain.emit(OTHER, [xdr.symbol("blob")], xdr.binary(xdr.address(ANA)))
    await index(indexer, TOKEN, OTHER)
    await database.rows(
        "insert into ledgerfold.postings values (%s, %s, %s)",
        [
            postings.address_term(from_strkey(ANA)),
            ledger_of(hers) // postings.BLOCK,
            pack(hers) + pack(not_hers) + pack(blob),
        ],
    )
    assert await api.event_ids(address=ANA.lower()) == [hers]
    assert await api.event_ids(address=ANA, contract=OTHER) == []


async def test_a_feed_stops_at_the_horizon_of_the_contracts_that_it_touches(api, indexer, chain, database):
    early = transfer(chain)
    chain.close()
    held_at, late = chain.latest, transfer(chain)
    await index(indexer, TOKEN, OTHER)
    await database.rows(
        """update ledgerfold.coverage set through = %s
           where contract = (select id from ledgerfold.contracts where address = %s)""",
        [end_of(held_at), OTHER],
    )
    assert await api.event_ids() == await api.event_ids(order="desc", cursor=END) == [early]
    assert await api.event_ids(contract=TOKEN) == [early, late]
    assert await api.event_ids(contract=xdr.contract(9)) == await api.event_ids(order="desc", cursor=ORIGIN) == []


async def test_a_full_page_of_large_events_is_served(api, indexer, chain):
    value = xdr.binary(bytes(16 * 1024))
    for _ in range(1001):
        chain.emit(TOKEN, [xdr.symbol("big")], value)
    await index(indexer, TOKEN)
    items = (await api.json(EVENTS, limit=1000))["items"]
    assert [item["valueXdr"] for item in items] == [base64.b64encode(value).decode()] * 1000


@needs_shared
async def test_recorded_mainnet_events_come_back_byte_for_byte(api, database):
    path = SHARED / "data/chain/events.jsonl"
    recorded = [each for each in map(json.loads, path.read_text().splitlines()) if each["_network"] == "mainnet"]
    chain = Chain.from_events(recorded)
    with Simulator(chain) as node:
        indexer = Indexer(database, chain, node.url)
        await indexer.watch({"all": []})
        await indexer.catch_up()
    served = [(e["id"], e["topicsXdr"], e["valueXdr"], e["decodeError"]) for e in await api.everything(EVENTS)]
    assert served == [(each["id"], each["topic"], each["value"], None) for each in recorded]


async def test_a_bad_parameter_is_refused_by_name(api):
    bad = {
        "limit": ["0", "1001", "-1", "1e2", "1.0", "%D9%A1", "9" * 5000, "%201", "1%0A", "1&limit=2"],
        "cursor": ["x", "9" * 19 + "-0000000000", "0" * 19 + "-" + "9" * 10, ORIGIN + "%0A", "%00"],
        "contract": [ANA, TOKEN[:-1], TOKEN[:-2] + "AA", "all", "C", "%00", "%ff"],
        "address": [ANA[:-1], "G", "M", "G%C3%A9", "%00"],
        "symbol": ["%00", "%ff", "a" * 129],
        "tx": ["ab", "g" * 64, "a" * 65],
    }
    for name, values in bad.items():
        for value in values:
            status, code, error = await api.refusal(f"{EVENTS}?{name}={value}")
            assert (status, code, error.split()[0]) == (400, "BAD_REQUEST", name), value
    assert await api.refusal(f"{EVENTS}?order=up") == (400, "VALIDATION_FAILED", "order must be asc or desc.")
    assert await api.json(EVENTS, limit="", contract="", symbol="'; --", other="x") == {"items": [], "nextCursor": None}
