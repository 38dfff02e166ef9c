"""The events that a SEP-48 spec declares."""

from collections.abc import Iterable
from itertools import count

from stellar_sdk import xdr
from stellar_sdk.sep.contract_spec import ContractSpec

from ledgerfold.indexer.stellar.values import escape
from ledgerfold.scripts.scaffold.shapes import (
    ANY,
    MAX_DEPTH,
    MAX_EVENTS,
    MAX_FIELDS,
    MAX_TYPES,
    NONE,
    SCALARS,
    Alias,
    DictOf,
    Field,
    Form,
    ListOf,
    Record,
    Shape,
    TooLarge,
    TupleOf,
    Type,
    can_name_an_event,
    numbered,
    one_of,
)

_SCALARS = SCALARS | {"BYTES_N": "bytes", "MUXED_ADDRESS": "Address"}
_FORMS: tuple[Form, ...] = ("SINGLE", "VEC", "MAP")  # by their number in a spec


def declared_shapes(spec: ContractSpec) -> list[Shape]:
    if len(spec.events) > MAX_EVENTS:
        raise TooLarge(f"over {MAX_EVENTS} events")
    types = _Types(spec)
    shapes = dict.fromkeys(_shape(event, types) for event in spec.events)
    return [shape for shape in shapes if all(map(can_name_an_event, shape.prefix))]


def _shape(event: xdr.SCSpecEventV0, types: "_Types") -> Shape:
    in_topics = xdr.SCSpecEventParamLocationV0.SC_SPEC_EVENT_PARAM_LOCATION_TOPIC_LIST
    form = _FORMS[event.data_format]
    topics = types.fields([each for each in event.params if each.location == in_topics], keyed=False)
    data = types.fields([each for each in event.params if each.location != in_topics], keyed=form == "MAP")
    if form == "SINGLE" and len(data) > 1:  # which no contract can emit, so take whatever it does
        data = (Field("value", ANY),)
    prefix = tuple(escape(each.sc_symbol) for each in event.prefix_topics)
    return Shape(_unqualified(event.name).removesuffix("Event"), prefix, topics, data, form, escape(event.doc))


def _unqualified(name: bytes) -> str:
    """A name may come with its Rust path, as in `::pool::events::Swap`."""
    return escape(name.rpartition(b"::")[2])


class _Types:
    """`within` is the path to a type: the names of the spec's own types around it, and None for other levels."""

    def __init__(self, spec: ContractSpec) -> None:
        self._structs = {each.name: each for each in spec.structs}
        self._unions = {each.name: each for each in spec.unions}
        self._enums = {each.name for each in spec.enums}
        self._uses = count(1)  # a few lines of spec can name each other into millions of types

    def fields(
        self,
        members: Iterable[xdr.SCSpecEventParamV0 | xdr.SCSpecUDTStructFieldV0],
        within: tuple[bytes | None, ...] = (),
        *,
        keyed: bool,
    ) -> tuple[Field, ...]:
        fields = tuple(
            Field(
                escape(each.name), self._of(each.type, within), escape(each.doc), escape(each.name) if keyed else None
            )
            for each in members
        )
        if len(fields) > MAX_FIELDS:
            raise TooLarge(f"an event or struct of over {MAX_FIELDS} fields")
        return fields

    def _count(self) -> None:
        if next(self._uses) > MAX_TYPES:
            raise TooLarge(f"over {MAX_TYPES:,} types in its events")

    def _of(self, declared: xdr.SCSpecTypeDef, within: tuple[bytes | None, ...]) -> Type:
        self._count()
        if len(within) > MAX_DEPTH:
            raise TooLarge(f"a type that is nested over {MAX_DEPTH} deep")
        inner = (*within, None)
        if declared.option:
            return one_of([self._of(declared.option.value_type, inner), NONE])
        if declared.vec:
            return ListOf(self._of(declared.vec.element_type, inner))
        if declared.map:
            return DictOf(self._of(declared.map.key_type, inner), self._of(declared.map.value_type, inner))
        if declared.tuple:
            items = tuple(self._of(each, inner) for each in declared.tuple.value_types)
            return TupleOf(items) if items else NONE
        if declared.udt and declared.udt.name not in within:  # a type that holds itself ends in Any
            return self._named(declared.udt.name, (*within, declared.udt.name))
        return _SCALARS.get(declared.type.name.removeprefix("SC_SPEC_TYPE_"), ANY)

    def _named(self, name: bytes, within: tuple[bytes | None, ...]) -> Type:
        if (struct := self._structs.get(name)) and struct.fields:
            fields = self.fields(struct.fields, within, keyed=True)
            if all(field.name.isdecimal() for field in fields):
                return TupleOf(tuple(field.type for field in fields))
            return Record(_unqualified(name), fields, escape(struct.doc))
        if (union := self._unions.get(name)) and union.cases:
            short = _unqualified(name)
            return Alias(short, one_of(self._case(short, each, within) for each in union.cases))
        return "U32" if name in self._enums else ANY

    def _case(self, union: str, case: xdr.SCSpecUDTUnionCaseV0, within: tuple[bytes | None, ...]) -> Type:
        self._count()
        named = case.tuple_case or case.void_case
        assert named
        values = case.tuple_case.type if case.tuple_case else []
        if len(values) > MAX_FIELDS:
            raise TooLarge(f"a union's case of over {MAX_FIELDS} values")
        fields = map(Field, numbered("value", len(values)), (self._of(each, within) for each in values))
        return Record(f"{union} {escape(named.name)}", tuple(fields), escape(named.doc), escape(named.name))
