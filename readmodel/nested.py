"""A nested value in a row. It is held as JSON text, so a row stays flat and nothing in it can change unseen."""

from enum import Enum
from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct

from ledgerfold.readmodel.declarations import JSON, NUMBER, Json, options_of

fields_of = cache(msgspec.structs.fields)


def as_json(value: object, declared: Any = Any) -> Json:
    """An integer becomes a decimal string, unless `declared` or a struct's field says that it is a narrow one."""
    return msgspec.json.encode(_plain(value, declared)).decode()


def _plain(value: object, declared: Any) -> object:
    options = options_of(declared)
    inner = next((get_args(each.type) for each in options if get_origin(each.type) is type(value)), (Any, ...))
    match value:
        case bool() | Enum():
            return value
        case int():
            return value if {NUMBER in each.marks for each in options if each.type is int} == {True} else str(value)
        case str() if any(JSON in each.marks for each in options):
            return msgspec.Raw(value)
        case bytes():
            return value.hex()
        case Struct():
            return _struct(value)
        case list() | tuple():
            types = inner if len(inner) == len(value) and ... not in inner else inner[:1] * len(value)
            return list(map(_plain, value, types))
        case dict():
            keys, values = (Any, Any) if ... in inner else inner
            if all(type(key) is str for key in value) and (value or options_of(keys)[0].type in (str, Any)):
                return {key: _plain(item, values) for key, item in value.items()}
            return [{"key": _plain(key, keys), "value": _plain(item, values)} for key, item in value.items()]
        case set() | frozenset():
            raise TypeError("a set has no order, so a rebuild could store it differently; sort it first")
    return value


def _struct(value: Struct) -> object:
    config = value.__struct_config__
    fields = {each.encode_name: _plain(getattr(value, each.name), each.type) for each in fields_of(type(value))}
    if config.tag is not None:
        return [config.tag, *fields.values()]
    return list(fields.values()) if config.array_like else fields
