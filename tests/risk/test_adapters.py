"""The adapters, reading the simulator over a real socket."""

import asyncio
import json
from base64 import b64decode
from contextlib import asynccontextmanager
from copy import deepcopy
from hashlib import sha256
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web

from ledgerfold.indexer.archive.recorder import Recorder
from ledgerfold.indexer.markets import batches
from ledgerfold.indexer.markets.errors import ContractError, DecodeError, RateLimited, TransportError
from ledgerfold.indexer.markets.reader import Reader
from ledgerfold.indexer.markets.targets import MAINNET_TARGETS, Target
from ledgerfold.indexer.simulator import Chain, Fault, Node, Simulator, contracts, xdr
from ledgerfold.indexer.simulator.horizon import MISSING, Account, Operation
from ledgerfold.indexer.simulator.markets import MarketActivity, load
from ledgerfold.indexer.simulator.markets.parts import variant
from ledgerfold.indexer.stellar.endpoint import Endpoint
from tests.indexing import SHARED, needs_shared, until

NOW = 1_787_000_000
KEY = "s3cret-api-key"
DATA = SHARED / "data/risk"
LATER_FIELDS = {"mediumThreshold", "signers", "idleDays", "closedAt"}


@asynccontextmanager
async def reading(node, recorder=None, *, pace=0, clock=lambda: NOW, **options):
    endpoint = Endpoint(f"{node.url}/{KEY}")
    async with Reader(endpoint, endpoint, recorder, pace=pace, clock=clock, **options) as reader:
        yield reader


@pytest.fixture
async def world():
    chain = Chain()
    activity = MarketActivity(chain)
    states = activity.step(NOW)
    with Simulator(chain) as node:
        async with reading(node) as reader:
            yield SimpleNamespace(
                chain=chain, node=node, reader=reader, states=states, pool=states[0], router=states[3]
            )


def target_of(raw):
    contract = raw.get("poolId") or raw["routerId"]
    return Target(contract.lower(), "Market", "BlendAdapter" if "poolId" in raw else "KineticAdapter", contract)


async def read_all(reader, states, run_id=None):
    targets = [target_of(raw) for raw in states]
    cycle = reader.cycle(targets, run_id)
    return [await cycle.read(target) for target in targets]


async def read(world, raw):
    return (await read_all(world.reader, [raw]))[0]


def plain(result):
    """Its raw state as JSON, without the fields that the simulator makes up."""
    return json.loads(
        msgspec.json.encode(result.raw),
        object_hook=lambda fields: {name: value for name, value in fields.items() if name not in LATER_FIELDS},
    )


def cases(name):
    return [case["raw"] for case in json.loads((DATA / name).read_text())["cases"]]


async def cost(world, states):
    world.node.calls.clear()
    await read_all(world.reader, states)
    return world.node.calls.total() - world.node.calls["horizon"]


@pytest.mark.parametrize("stored", [True, False])
async def test_a_state_is_read_back_as_it_was_loaded(world, stored):
    for raw in world.states:
        load(world.chain, raw, stored=stored)
    for _ in range(2):
        assert [plain(each) for each in await read_all(world.reader, world.states)] == world.states


@needs_shared
@pytest.mark.parametrize("name", ["captures.json", "cases-blend.json", "cases-kinetic.json"])
async def test_recorded_states_are_read_back_exactly(world, name):
    for raw in cases(name):
        load(world.chain, raw)
        async with reading(world.node, clock=lambda raw=raw: raw["fetchedAt"]) as reader:
            assert plain((await read_all(reader, [raw]))[0]) == raw


@needs_shared
async def test_the_four_markets_take_42_requests(world):
    states = cases("captures.json")
    assert [target_of(raw).contract_id for raw in states] == [each.contract_id for each in MAINNET_TARGETS]
    for raw in states:
        load(world.chain, raw, at=NOW)
    assert [await cost(world, states), await cost(world, states)] == [51, 42]
    assert world.node.calls == {"getLedgerEntries": 1, "simulateTransaction": 40, "getHealth": 1, "horizon": 4}


async def test_fifty_markets_cost_no_more_each_than_four(world):
    states = [world.pool | {"poolId": xdr.contract(n), "oracleId": xdr.contract(100 + n)} for n in range(50)]
    for raw in states:
        load(world.chain, raw)
    await cost(world, states)
    many, calls = await cost(world, states), world.node.calls.copy()
    assert (calls["getLedgerEntries"], calls["horizon"]) == (3, 2)
    assert many / 50 <= await cost(world, states[:4]) / 4


async def test_a_new_oracle_and_fewer_reserves_overrule_the_hint(world):
    await read(world, world.pool)
    changed = world.pool | {"oracleId": xdr.contract(7), "reserves": world.pool["reserves"][:0:-1]}
    load(world.chain, changed)
    assert plain(await read(world, changed)) == changed


async def test_a_reading_spans_the_ledgers_that_it_saw(world):
    await read_all(world.reader, world.states)
    first, second = map(target_of, world.states[:2])
    cycle, began = world.reader.cycle([first, second]), world.chain.latest
    await cycle.read(first)
    world.chain.close(3)
    result = await cycle.read(second)
    assert (result.first_ledger, result.last_ledger) == (began, began + 3)
    assert result.closed_at.timestamp() == result.raw.closed_at == world.chain.headers.close_time(began + 3)


async def test_a_stalled_node_gives_no_reading(world):
    world.node.nodes = [Node(stalled_at=world.chain.latest)]
    world.chain.close(20)
    with pytest.raises(TransportError, match="latency"):
        await read(world, world.pool)


@pytest.mark.parametrize("method", ["getLedgerEntries", "simulateTransaction", "getHealth", "horizon"])
@pytest.mark.parametrize("fault", [Fault.RATE_LIMIT, Fault.HTML, Fault.CUT, Fault.UNAVAILABLE])
async def test_a_failed_request_fails_the_reading_and_shows_no_key(world, method, fault):
    world.node.fail(fault, method=method)
    with pytest.raises(RateLimited if fault is Fault.RATE_LIMIT else TransportError) as raised:
        await read(world, world.router)
    assert KEY not in str(raised.value)
    assert "SOROBAN_RPC_URL" not in str(raised.value)


@pytest.mark.parametrize("function", ["get_asset_prices_vec_fresh", "get_asset_config", "get_last_price"])
async def test_a_garbled_answer_is_never_taken_for_no_value(world, function):
    world.chain.state.define(world.router["oracleId"], function, lambda _: b"\xff" * 7)
    with pytest.raises(TransportError, match="no readable result"):
        await read(world, world.router)
    world.chain.state.define(world.router["oracleId"], function, lambda _: xdr.symbol("what"))
    with pytest.raises(DecodeError, match=function):
        await read(world, world.router)


@pytest.mark.parametrize(("fault", "error"), [(Fault.RATE_LIMIT, RateLimited), (Fault.HANG, TransportError)])
async def test_a_failure_while_prices_are_asked_for_singly_is_not_no_price(world, fault, error):
    def answer_wrongly_then_fail(_):
        world.node.fail(fault, method="simulateTransaction")
        return xdr.vec()

    world.chain.state.define(world.router["oracleId"], "get_asset_prices_vec_fresh", answer_wrongly_then_fail)
    async with reading(world.node, timeout=0.5 if fault is Fault.HANG else 30) as reader:
        with pytest.raises(error):
            await read_all(reader, [world.router])


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ({"error": "preflight queue full"}, TransportError),
        ({"error": f"HostError: Error(Storage, InternalError) {KEY}"}, TransportError),
        ({"restorePreamble": {"minResourceFee": "1"}}, ContractError),
    ],
)
async def test_a_busy_node_or_an_archived_price_is_not_no_price(world, said, error, monkeypatch):
    def simulate(view, transaction, original=contracts._simulate):
        return original(view, transaction) | (said if b"get_asset_prices" in b64decode(transaction) else {})

    monkeypatch.setattr(contracts, "_simulate", simulate)
    with pytest.raises(error, match="get_asset_prices_vec_fresh") as raised:
        await read(world, world.router)
    assert KEY not in str(raised.value)


async def test_an_entry_that_the_node_failed_to_read_once_is_not_a_missing_bound(world, monkeypatch):
    misreads = [{"error": "HostError: Error(Storage, MissingValue)\nDebugInfo not available"}]

    def simulate(view, transaction, original=contracts._simulate):
        is_misread = misreads and b"get_asset_config" in b64decode(transaction)
        return misreads.pop() if is_misread else original(view, transaction)

    monkeypatch.setattr(contracts, "_simulate", simulate)
    assert plain(await read(world, world.router)) == world.router
    assert not misreads


async def test_what_a_contract_lacks_is_null_for_that_reserve_alone(world):
    for raw in deepcopy([world.pool, world.router]):
        raw["reserves"][1] |= {"price": None, "priceConfig": None}
        load(world.chain, raw)
        assert plain(await read(world, raw)) == raw


async def test_an_archived_entry_fails_its_own_market_alone(world):
    await read_all(world.reader, world.states)
    key = variant("ResData", xdr.address(world.pool["reserves"][0]["asset"]))
    world.chain.state.entry(world.pool["poolId"], key).archived = True
    cycle = world.reader.cycle([target_of(raw) for raw in world.states])
    with pytest.raises(ContractError, match=r"ResData .* is archived"):
        await cycle.read(target_of(world.pool))
    assert [plain(await cycle.read(target_of(raw))) for raw in world.states[1:]] == world.states[1:]


@pytest.mark.parametrize("fault", [Fault.HTML, Fault.HANG])
async def test_a_bad_batch_fails_no_market(world, fault, monkeypatch):
    monkeypatch.setattr(batches, "PATIENCE", 0.2)
    await read_all(world.reader, world.states)
    world.node.fail(fault, method="getLedgerEntries")
    targets = [target_of(raw) for raw in world.states]
    results = await asyncio.gather(*map(world.reader.cycle(targets).read, targets))
    assert [plain(each) for each in results] == world.states


@pytest.mark.parametrize(
    "said",
    [contracts._NO_FUNCTION, "HostError: Error(WasmVm, MissingValue)\nDebugInfo not available"],
    ids=["log", "no log"],
)
async def test_an_oracle_that_cannot_be_graded_is_told_all_that_it_lacks(world, said, monkeypatch):
    monkeypatch.setattr(contracts, "_NO_FUNCTION", said)
    load(world.chain, world.pool, stored=False)
    for function in ("max_age", "oracles", "asset_configs"):
        del world.chain.state.functions[world.pool["oracleId"], function]
    with pytest.raises(ContractError, match=r"has no max_age\(\), oracles\(\), asset_configs\(\)"):
        await read(world, world.pool)


async def test_a_market_of_another_network_is_named(world):
    with pytest.raises(ContractError, match=f"{xdr.contract(9)} is not on this network"):
        await read(world, {"poolId": xdr.contract(9)})


async def test_a_strangers_flood_neither_fails_a_reading_nor_hides_the_admins_activity(world):
    admin = world.pool["admin"]["address"]
    operations = world.chain.state.accounts[admin].operations
    edge = NOW - 30 * 86400
    operations[:] = [Operation(admin, at) for at in (edge - 1, edge, NOW - 3 * 86400)]
    before = (await read(world, world.pool)).raw.admin.account
    operations += [Operation(xdr.account(1), NOW)] * 6000
    after = (await read(world, world.pool)).raw.admin.account
    assert (before.recent_ops, before.idle_days, before.medium_threshold, len(before.signers)) == (2, 3, 3, 5)
    assert after == msgspec.structs.replace(before, recent_ops=200)


async def test_an_admin_who_has_been_idle_for_longer_than_horizons_history_is_read(world):
    admin = world.pool["admin"]["address"]
    world.chain.state.accounts[admin].operations[:] = [Operation(admin, NOW - 400 * 86400)]
    account = (await read(world, world.pool)).raw.admin.account
    assert (account.recent_ops, account.idle_days, account.medium_threshold, len(account.signers)) == (0, 30, 3, 5)


async def test_a_stranger_who_funds_an_admins_account_changes_nothing(world):
    unfunded = {"address": xdr.account(5), "isContract": False, "account": None}
    load(world.chain, world.pool | {"oracleAdmin": unfunded})
    before = (await read(world, world.pool)).raw
    world.chain.state.accounts[xdr.account(5)] = Account({xdr.account(5): 1})
    assert (await read(world, world.pool)).raw == before
    load(world.chain, world.pool | {"admin": unfunded | {"address": xdr.account(6)}})
    with pytest.raises(ContractError, match="knows no account"):
        await read(world, world.pool)


async def test_a_404_that_is_not_horizons_does_not_mean_no_account(world, monkeypatch):
    monkeypatch.setattr(web, "HTTPNotFound", lambda found=web.HTTPNotFound, **_: found())
    del world.chain.state.accounts[world.pool["admin"]["address"]]
    with pytest.raises(TransportError, match="404"):
        await read(world, world.pool)


async def test_a_contract_admin_is_followed_to_its_controller(world):
    admin = {"address": xdr.contract(5), "isContract": True, "account": None, "controller": world.pool["admin"]}
    load(world.chain, raw := world.pool | {"admin": admin})
    assert plain(await read(world, raw)) == raw


async def test_a_price_dated_by_the_nodes_clock_is_not_from_the_future(world):
    clock = SimpleNamespace(now=NOW)

    def price_a_second_later(_):
        clock.now += 1
        return xdr.vec(*[xdr.struct(price=xdr.i128(1), timestamp=xdr.u64(clock.now))] * 3)

    world.chain.state.define(world.router["oracleId"], "get_asset_prices_vec_fresh", price_a_second_later)
    async with reading(world.node, clock=lambda: clock.now) as reader:
        [result] = await read_all(reader, [world.router])
    assert result.raw.fetched_at == result.raw.reserves[0].price.timestamp == NOW + 1


async def test_cancelling_a_reading_leaves_no_request_running(world):
    world.node.fail(Fault.HANG, times=3, method="simulateTransaction")
    before = asyncio.all_tasks()
    attempt = asyncio.create_task(read(world, world.pool))
    await until(lambda: not world.node.faults_pending)
    attempt.cancel()
    await asyncio.wait([attempt])
    assert asyncio.all_tasks() == before
    assert plain(await read(world, world.pool)) == world.pool


async def test_each_endpoint_has_a_pace_of_its_own(world):
    async with reading(world.node, pace=0.001) as reader:
        await reader.rpc.health()
        held = asyncio.create_task(reader.rpc.health())
        await reader.horizon.get(f"/accounts/{world.pool['admin']['address']}")
        await read(world, world.pool)  # ample time for it, were it not held
        assert not held.done()
        held.cancel()


async def test_every_reply_that_a_reading_names_is_archived_once(world, database):
    async with Recorder(database) as recorder, reading(world.node, recorder) as reader:
        await read_all(reader, world.states, "first")
        world.chain.close()
        results = await read_all(reader, world.states, "second")
    async with database.transaction() as connection:
        cursor = await connection.execute(
            "select id, body_hash, source_key, collection_run_id from ledgerfold.responses where subject is not null"
        )
        rows = await cursor.fetchall()
    named = {evidence for result in results for evidence in result.replies}
    kept = {(id, body_hash): (source, run) for id, body_hash, source, run in rows}
    found = {evidence for evidence in named if evidence.hash != sha256(MISSING.encode()).digest()}
    assert {kept[evidence] for evidence in found} == {("risk-rpc", "second"), ("risk-horizon", "first")}
    assert {kept[evidence] for evidence in named - found} == {("risk-horizon", "second")}  # each 404 is recorded
    assert {evidence for evidence, (_, run) in kept.items() if run == "second"} <= named
