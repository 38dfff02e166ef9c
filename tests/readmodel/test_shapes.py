"""Every shape that a contract's spec can give an event, encoded by stellar-sdk."""

import json
from enum import IntEnum
from typing import Any, Literal

import pytest
from msgspec import defstruct
from stellar_sdk import scval as sc
from stellar_sdk.xdr import SCMap, SCMapEntry, SCVal, SCValType

from ledgerfold.indexer.stellar.values import DecodeError, read_whole
from ledgerfold.readmodel import (
    I128,
    U32,
    Data,
    Event,
    Json,
    Number,
    Pairs,
    Projection,
    Row,
    Rows,
    Struct,
    Timepoint,
    Topic,
    as_json,
    event,
    field,
    table,
)  # fmt: skip
from ledgerfold.readmodel.columns import Misfit
from ledgerfold.readmodel.declarations import DeclarationError
from ledgerfold.readmodel.shapes import reader_of
from ledgerfold.readmodel.testing import fold, raw

ONE, BIG, VOID = sc.to_uint32(1), sc.to_int128(2**100), sc.to_void()


def vec(*items):
    return sc.to_vec([sc.to_symbol(each) if isinstance(each, str) else each for each in items])


def entry(key, value):
    return SCVal(SCValType.SCV_MAP, map=SCMap([SCMapEntry(key, value)]))


class Side(IntEnum):
    BUY = 1


class Point(Struct, array_like=True, frozen=True):
    x: U32
    y: I128


class Nil(Struct, tag="Nil"):
    pass


class Cons(Struct, tag="Cons"):
    head: U32
    tail: "Cons | Nil"


class Node(Struct, kw_only=True):
    note: bytes | None
    children: "list[Node]" = field(name="in")


LEAF, WIDE = sc.to_struct({"in": vec()}), str(2**100)


@pytest.mark.parametrize(
    ("declared", "value", "decoded", "served"),
    [
        (tuple[U32, I128], vec(ONE, BIG), (1, 2**100), [1, WIDE]),
        (tuple[U32, ...], vec(ONE, ONE), (1, 1), [1, 1]),
        (tuple[()], vec(), (), []),
        (dict[str, I128], sc.to_struct({"a": BIG}), {"a": 2**100}, {"a": WIDE}),
        (dict[U32, bool], sc.to_map({}), {}, []),
        (dict[Point, Side], entry(vec(ONE, BIG), ONE), {Point(1, 2**100): 1}, [{"key": [1, WIDE], "value": 1}]),
        (Pairs[list[U32], Any], entry(vec(ONE), VOID), [([1], None)], [[[1], None]]),
        (Nil | Cons, vec("Cons", ONE, vec("Nil")), Cons(1, Nil()), ["Cons", 1, ["Nil"]]),
        (list[Timepoint | None], vec(sc.to_timepoint(9), VOID), [9, None], ["9", None]),
        (Any | None, vec(BIG), [2**100], [WIDE]),
        (Literal["a", "b"], sc.to_string("b"), "b", "b"),
        (
            Node,
            sc.to_struct({"in": vec(LEAF), "note": sc.to_bytes(b"\xff")}),
            Node(note=b"\xff", children=[Node(note=None, children=[])]),
            {"note": "ff", "in": [{"note": None, "in": []}]},
        ),
    ],
)
def test_a_nested_value_is_read_and_written_as_json(declared, value, decoded, served):
    found = read_whole(reader_of(declared, "it"), value.to_xdr_bytes())
    assert (found, json.loads(as_json(found, declared))) == (decoded, served)


@pytest.mark.parametrize(
    ("declared", "value", "objection"),
    [
        (tuple[U32, U32], vec(ONE), "it has 1 items, not 2"),
        (Side, sc.to_uint32(7), "it is 7, not 1"),
        (Nil | Cons, vec("Other"), "the case is 'Other', not 'Nil'"),
        (Literal["a"], sc.to_symbol("c"), "it is 'c', not 'a'"),
    ],
)
def test_a_value_of_another_shape_is_refused(declared, value, objection):
    with pytest.raises(DecodeError, match=objection):
        read_whole(reader_of(declared, "it"), value.to_xdr_bytes())


@pytest.mark.parametrize(
    ("options", "fields", "mistake"),
    [
        ({"prefix": "swap"}, [], "prefix is a tuple"),
        ({"prefix": ("a", "b", "c")}, [], "up to two"),
        ({"prefix": ("a" * 33,)}, [], "32 bytes"),
        ({"prefix": ("a",)}, [("origin", int)], "every event has an origin"),
        ({"prefix": ("a",)}, [("by", dict[list[int], int])], "Declare it as Pairs"),
        ({"prefix": ("a",)}, [("by", dict[Nil, int])], "Declare it as Pairs"),
        ({}, [("amount", int)], r"give prefix=\(\)"),
    ],
)
def test_a_mistake_in_an_event_is_named(options, fields, mistake):
    with pytest.raises(DeclarationError, match=mistake):
        event(**options)(defstruct("Thing", fields, bases=(Event,)))


@event(prefix=("pair", "swap"), data=Data.MAP)
class Swap(Event, kw_only=True):
    memo: str | None
    origin_: U32 = field(name="origin")


@event(prefix=("pair", "swap"))
class OldSwap(Event):
    who: Topic[Any]
    amount: I128


@event(prefix=())
class Bare(Event):
    side: Topic[Side]


@event()
class Other(Event):
    pass


@table("seen", key="ledger")
class Seen(Row):
    ledger: Number
    what: Json


def named(event: Bare | Swap | OldSwap, seen: Rows[Seen]) -> None:
    seen.add(Seen(event.origin.ledger, as_json(type(event).__name__)))


def other(event: Other, seen: Rows[Seen]) -> None:
    seen.add(Seen(event.origin.ledger, as_json("Other")))


@pytest.mark.parametrize(("handlers", "unnamed"), [([named], []), ([other, named], ["Other"] * 3)])
def test_only_an_event_whose_whole_prefix_is_declared_can_be_quarantined(handlers, unnamed):
    projection = Projection("pairs", version=1)
    for handler in handlers:
        projection.on(handler)
    pair, swap = sc.to_string("pair"), sc.to_symbol("swap")
    emitted = [
        ([pair, swap], sc.to_struct({"origin": ONE})),
        ([pair, swap, ONE], BIG),
        ([ONE], VOID),
        ([pair, swap], VOID),
        ([pair, sc.to_symbol("sync")], VOID),
        ([pair], VOID),
        ([], VOID),
    ]
    events = [raw([each.to_xdr() for each in topics], value.to_xdr()) for topics, value in emitted]
    folded = fold(projection, events, strict=False)
    assert [json.loads(row.what) for row in folded.rows(Seen)] == ["Swap", "OldSwap", "Bare", *unnamed]
    assert [failure.event.ledger for failure in folded.quarantine] == [4]


@pytest.mark.parametrize("value", ["", "{", '"\0"', '"\ud800"', "1 2", [1]])
def test_a_json_column_holds_only_json(value):
    with pytest.raises(Misfit, match="as_json"):
        Seen.__table__.column("what").check([value], indexed=False)
