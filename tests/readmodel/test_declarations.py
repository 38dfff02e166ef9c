import sys
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

import msgspec
import pytest

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.values import DecodeError
from ledgerfold.readmodel import U32, Data, Event, Json, Number, Projection, Row, Rows, Topic, event, table
from ledgerfold.readmodel.columns import Misfit
from ledgerfold.readmodel.declarations import DeclarationError
from tests.readmodel.tally import CONTRACT, Counter, Step


class Terms(msgspec.Struct):
    rate: U32
    note: str | None = None


@event("offer", data=Data.VEC | Data.MAP)
class Offer(Event):
    maker: Topic[str]
    terms: list[Terms]
    extra: Any = None


def offer(value):
    raw = RawEvent("", 0, datetime.now(UTC), "", value, (xdr.string("offer"), xdr.symbol("ana")))
    decoded = Offer.__decode__(raw)
    return decoded.maker, decoded.terms, decoded.extra


def test_a_handler_that_changes_a_topic_changes_no_other_event():
    routed = event("routed")(msgspec.defstruct("Routed", [("path", Topic[list[U32]])], bases=(Event,)))
    raw = RawEvent("", 0, datetime.now(UTC), "", xdr.void(), (xdr.symbol("routed"), xdr.vec(xdr.u32(1))))
    routed.__decode__(raw).path.pop()
    assert routed.__decode__(raw).path == [1]


def test_a_default_that_events_would_share_and_could_change_is_refused():
    with pytest.raises(DeclarationError, match="defaults must be plain"):
        event("paid")(msgspec.defstruct("Paid", [("amount", U32), ("path", list[U32], [])], bases=(Event,)))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated early, before the field exists")
def test_a_field_that_hides_its_own_type_is_explained():
    class Day(Row):
        date: date

    with pytest.raises(DeclarationError, match="the type of date is hidden by the field `date`"):
        table("days", key="date")(Day)


def test_nested_data_is_read_by_position_or_by_name_and_surplus_is_passed_over():
    terms = xdr.vec(xdr.struct(rate=xdr.u32(3), unknown=xdr.void()))
    assert offer(xdr.vec(terms)) == offer(xdr.struct(terms=terms)) == ("ana", [Terms(3)], None)
    assert offer(xdr.vec(terms, xdr.vec(xdr.i128(1)), xdr.void())) == ("ana", [Terms(3)], [1])


@pytest.mark.parametrize(
    ("value", "objection"),
    [
        (xdr.vec(), "terms is missing"),
        (xdr.vec(xdr.vec(xdr.struct(rate=xdr.u64(3)))), "rate is U64, not U32"),
        (xdr.void(), "the data is VOID, not VEC or MAP"),
        (xdr.vec(xdr.vec()) + b"\0\0\0\1", "bytes follow the value"),
    ],
)
def test_data_of_another_shape_is_refused_by_name(value, objection):
    with pytest.raises(DecodeError, match=objection):
        offer(value)


@pytest.mark.parametrize(
    ("name", "fields", "key", "mistake"),
    [
        ("things", [("id", int), ("tags", list[str])], "id", "tags is list"),
        ("things", [("id", int | str)], "id", "a column is one of"),
        ("things", [("id", int)], "ident", "no field 'ident'"),
        ("things", [("id", int | None)], "id", "cannot be None"),
        ("things", [("id", int), ("deployment", int)], "id", "'deployment' is reserved"),
        ("things", [("id", int), ("price", float, 0)], "id", "the default of price must be a finite float, not int"),
        ("things", [("id", Json)], "id", "a Json column cannot be in a key"),
        ('x"; drop', [("id", int)], "id", "lower-case letters"),
    ],
)
def test_a_mistake_in_a_table_is_named(name, fields, key, mistake):
    with pytest.raises(DeclarationError, match=mistake):
        table(name, key=key)(msgspec.defstruct("Thing", fields, bases=(Row,)))


def test_a_mistake_in_a_handler_is_named_with_its_file():
    async def waits(event: Step) -> None: ...
    def no_event(rows: Rows[Counter]) -> None: ...
    def no_rows(event: Step, rows: dict) -> None: ...

    for handler in (waits, no_event, no_rows):
        with pytest.raises(DeclarationError, match=rf"test_declarations.py:\d+: {handler.__name__} must"):
            Projection("p", version=1).on(handler)


@table("order", key=("user", "blob", "size"))
class Sample(Row):
    user: str
    blob: bytes
    size: int
    count: Number | None = None
    ratio: float | None = None
    flag: bool | None = None
    at: datetime | None = None
    day: date | None = None
    seen: Number = 0


SAMPLES = [
    Sample("", b"", -(2**300)),
    Sample('\\N\t"{,}\r\n\\.', b"\0\\", 2**256, -5, 1e-300, False, datetime(1, 1, 2, tzinfo=UTC), date(9999, 12, 31)),
    Sample("a]\n[\n\\.\n.\x01\\u0041\x7fé\u2028\\", b"]\n[", 1),
    Sample("null", b"\xff", 0, 0, 0.1, True, datetime(2027, 1, 4, 1, 2, 3, 4, UTC)),
]


def test_a_time_outside_utc_is_refused_because_it_would_not_load_as_it_was_stored():
    with pytest.raises(Misfit, match="at must be a datetime in UTC"):
        Sample.__table__.column("at").check([datetime.now(timezone(timedelta(hours=9)))], indexed=False)


def sample(event: Step, samples: Rows[Sample]) -> None:
    for each in SAMPLES:
        (samples.get((each.user, each.blob, each.size)) or samples.add(msgspec.structs.replace(each))).seen += 1


async def test_every_column_type_is_stored_and_loaded_unchanged(chain, indexer):
    indexer.projections = [Projection("samples", version=1)]
    indexer.projections[0].on(sample)
    await indexer.watch({CONTRACT: ["samples"]})
    for _ in range(2):
        chain.emit(CONTRACT, [xdr.symbol("step"), xdr.string("")], xdr.vec(xdr.symbol(""), xdr.u32(0), xdr.symbol("")))
        chain.close()
        await indexer.catch_up()
    assert await indexer.rows(Sample) == [msgspec.structs.replace(each, seen=2) for each in SAMPLES]
