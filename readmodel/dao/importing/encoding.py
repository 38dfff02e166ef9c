"""Turns ourdao-backend's decoded JSON back into XDR, so that imported events take the one path of every fold.

JSON has lost the types. A value gets the one that our declarations expect, if it can be read as that, and otherwise
one that renders as the same JSON. An event that fits no declaration is thus left for the fold to quarantine.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct
from stellar_sdk import scval
from stellar_sdk.xdr import SCMap, SCMapEntry, SCVal, SCValType

from ledgerfold.indexer.stellar.addresses import is_address
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.values import Kind
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.declarations import TOPIC, options_of

NO_HASH = "0" * 64
_LOST = b"\xff\xff\xff\xff"  # no kind of value, so it never decodes

_INTEGERS: dict[object, Callable[[int], SCVal]] = {  # narrowest first
    Kind.U32: scval.to_uint32,
    Kind.I32: scval.to_int32,
    Kind.U64: scval.to_uint64,
    Kind.I64: scval.to_int64,
    Kind.I128: scval.to_int128,
    Kind.U128: scval.to_uint128,
    Kind.I256: scval.to_int256,
    Kind.U256: scval.to_uint256,
}


class OldEvent(Struct):
    id: str
    ledger: int
    closed_at: datetime
    contract_id: str
    topics: list[Any]
    data: Any
    tx_hash: str | None = None
    decode_error: str | None = None


def _declared() -> dict[tuple[str, int], tuple[list[Any], list[Any]]]:
    """The types of the topics and of the data, by symbol and number of topics."""
    shapes = {}
    for handler in dao.handlers:
        types = [field.type for field in msgspec.structs.fields(handler.event_type) if field.name != "origin"]
        topics = [each for each in types if TOPIC in options_of(each)[0].marks]
        for symbol in handler.event_type.__symbols__:
            shapes[symbol, 1 + len(topics)] = topics, types[len(topics) :]
    return shapes


_DECLARED = _declared()


def to_raw(old: OldEvent) -> RawEvent:
    symbol = first if old.topics and isinstance(first := old.topics[0], str) else ""
    topic_types, data_types = _DECLARED.get((symbol, len(old.topics)), ([], []))
    topics = [_word(symbol), *_each(old.topics[1:], topic_types)] if symbol else _each(old.topics, [])
    data = old.data if isinstance(old.data, list) else [old.data]
    items = _each(data, data_types)
    if symbol == "doc_attn" and data and (kind := _proposal_kind(data[0])):
        items[0] = scval.to_vec([scval.to_symbol(kind)])
    # ourdao-backend wrapped every value but a vec in an array, and no known event is a vec of one.
    value = items[0] if len(data) == 1 and not isinstance(data[0], list) else scval.to_vec(items)
    # It stored null for whatever it could not decode.
    lost_topics = [bool(old.decode_error) and each is None for each in old.topics]
    lost_value = old.decode_error and (data == [None] or not any(lost_topics))
    return RawEvent(
        old.id,
        old.ledger,
        old.closed_at,
        hash_of(old.tx_hash) or NO_HASH,
        _LOST if lost_value else value.to_xdr_bytes(),
        tuple(_LOST if lost else topic.to_xdr_bytes() for topic, lost in zip(topics, lost_topics, strict=True)),
        old.contract_id,
        "imported",
    )


def hash_of(text: str | None) -> str | None:
    return text.lower() if text and re.fullmatch("[0-9a-fA-F]{64}", text) else None


def _proposal_kind(value: object) -> str | None:
    match value:
        case str(kind) | [str(kind)] | {"tag": str(kind)} if kind.lower() in ("loan", "treasury"):
            return kind.capitalize()
    return None


def _each(values: Sequence[Any], types: Sequence[Any]) -> list[SCVal]:
    return list(map(_typed, values, chain(types, repeat(Any))))


def _typed(value: Any, annotation: Any) -> SCVal:
    expected, marks = options_of(annotation)[0]  # a second option is only ever None
    match value:
        case str() | int() if (kinds := _INTEGERS.keys() & marks) and re.fullmatch("-?[0-9]+", str(value)):
            with suppress(ValueError):
                return _INTEGERS[kinds.pop()](int(value))
        case str() if expected is str and not marks:
            return scval.to_string(value)
        case list() if get_origin(expected) is list:
            return scval.to_vec([_typed(item, get_args(expected)[0]) for item in value])
        case dict() if isinstance(expected, type) and issubclass(expected, Struct):
            return _map(value, {field.name: field.type for field in msgspec.structs.fields(expected)})
    return _untyped(value)


def _untyped(value: Any) -> SCVal:
    match value:
        case None:
            return scval.to_void()
        case bool():
            return scval.to_bool(value)
        case int():
            for encode in _INTEGERS.values():
                with suppress(ValueError):
                    return encode(value)
        case list():
            return scval.to_vec(_each(value, []))
        case dict():
            octets = [value.get(str(index)) for index in range(len(value))]
            are_bytes = octets and all(type(each) is int and 0 <= each < 256 for each in octets)
            return scval.to_bytes(bytes(octets)) if are_bytes else _map(value, {})  # type: ignore[arg-type]
    return _text(str(value))


def _map(entries: dict[str, Any], types: dict[str, Any]) -> SCVal:
    pairs = [SCMapEntry(_word(key), _typed(entries[key], types.get(key, Any))) for key in sorted(entries)]
    return SCVal(SCValType.SCV_MAP, map=SCMap(pairs))


def _word(text: str) -> SCVal:
    return scval.to_symbol(text) if re.fullmatch("[A-Za-z0-9_]{1,32}", text) else _text(text)


@lru_cache(maxsize=4096)
def _text(text: str) -> SCVal:
    if is_address(text):
        with suppress(ValueError):  # a kind of address that the SDK does not know yet
            return scval.to_address(text)
    return scval.to_string(text)
