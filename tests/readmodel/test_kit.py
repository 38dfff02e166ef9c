import importlib
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from ledgerfold.api.items import item_of
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.events import RawEvent, to_base64
from ledgerfold.readmodel import Event, Number, Projection, Row, Rows, event, table
from ledgerfold.readmodel.testing import CONTRACT, Quarantined, account, at, contract, fold, raw
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.token.events import AdminMint, Mint
from ledgerfold.readmodel.token.tables import Account

ANA, BO = account(1), account(2)


@event("ping", "pong")
class Ping(Event):
    number: int


@table("seen", key="number")
class Seen(Row):
    number: int
    symbol: str
    ledger: Number
    closed_at: datetime
    tx_hash: str


def pings(**options):
    projection = Projection("pings", version=1, **options)

    @projection.on
    def pinged(event: Ping, seen: Rows[Seen]) -> None:
        origin = event.origin
        seen.add(
            Seen(6 // event.number and event.number, origin.symbol, origin.ledger, origin.closed_at, origin.tx_hash)
        )

    return projection


def test_events_get_origins_in_order_unless_they_say_otherwise():
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    events = [Ping(1), at(Ping(2), ledger=50, time=noon), at(Ping(3), same_transaction=True, symbol="pong")]
    rows = fold(pings(), [*events, at(Ping(4), ledger=50), Ping(5)]).rows(Seen)
    assert [(row.symbol, row.ledger, row.closed_at) for row in rows] == [
        ("ping", 1, datetime(2025, 1, 1, tzinfo=UTC)),
        ("ping", 50, noon),
        ("pong", 50, noon),
        ("ping", 50, noon),
        ("ping", 51, noon.replace(second=5)),
    ]
    hashes = [row.tx_hash for row in rows]
    assert list(map(hashes.index, hashes)) == [0, 1, 1, 3, 4]


def test_events_out_of_chain_order_are_refused():
    with pytest.raises(ValueError, match="chain order"):
        fold(pings(), [at(Ping(1), ledger=9), at(Ping(2), ledger=8)])


def test_a_written_event_reaches_its_own_handler_and_contracts_never_blend():
    other = at(AdminMint(admin=BO, recipient=ANA, asset=None, amount=7), contract=contract(1))
    folded = fold(token, [Mint(recipient=ANA, asset=None, amount=5)]).then([other])
    assert folded.rows(Account, CONTRACT) == [Account(ANA, 5, 0, 5)]
    assert folded.rows(Account, contract(1)) == [Account(ANA, 7, 0, 7)]


async def test_every_raw_form_goes_through_the_decoder_even_inside_an_event_loop(chain):
    topics, value = [xdr.symbol("mint"), xdr.address(ANA)], xdr.i128(5)
    chain.emit(CONTRACT, topics, value)
    chain.close()
    [from_rpc] = chain.events
    item = msgspec.json.decode(msgspec.json.encode(item_of(msgspec.convert(from_rpc, RawEvent))))
    for given in (from_rpc, item, raw(topics, value), raw(list(map(to_base64, topics)), to_base64(value))):
        assert fold(token, [given]).rows(Account) == [Account(ANA, 5, 0, 5)]
    assert fold(token, [item | {"rolledBack": True}]).rows(Account) == []


def test_a_quarantined_event_fails_the_test_unless_it_is_expected():
    with pytest.raises(Quarantined, match=r"ping at .*ZeroDivisionError"):
        fold(pings(), [Ping(0)])
    folded = fold(pings(), [Ping(0), Ping(1)], strict=False)
    assert ([each.event.ledger for each in folded.quarantine], len(folded.rows(Seen))) == ([1], 1)


def test_a_projection_that_halts_stays_halted():
    folded = fold(pings(halts=True), [Ping(1), Ping(0), Ping(2)], strict=False).then([Ping(3)])
    assert [row.number for row in folded.rows(Seen)] == [1]


@event(prefix=("pair", "swap"))
class Swap(Event):
    number: int


@event(prefix=("pair", "sync"))
class Sync(Event):
    number: int


@event(prefix=())
class Nameless(Event):
    number: int


def test_written_events_are_told_apart_by_their_whole_prefix():
    projection = Projection("pairs", version=1)

    @projection.on
    def noted(event: Swap | Nameless, seen: Rows[Seen]) -> None:
        seen.add(Seen(event.number, type(event).__name__, 0, event.origin.closed_at, ""))

    rows = fold(projection, [Swap(1), Sync(2), Nameless(3)]).rows(Seen)
    assert [(row.number, row.symbol) for row in rows] == [(1, "Swap"), (3, "Nameless")]


def test_the_manuals_test_passes_as_written(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/projections.md").read_text()
    first, *others = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "manual_test.py").write_text(first + next(each for each in others if "test_mints_add_up" in each))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("manual_test").test_mints_add_up()


def test_neither_the_plugin_nor_the_kit_loads_anything_slow():
    script = "import sys, ledgerfold.scripts.fixtures, ledgerfold.readmodel.testing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"stellar_sdk", "aiohttp", "litestar"} & {*loaded}
