"""The shapes of events that no spec describes, worked out from a sample of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from ledgerfold.scripts.scaffold.sampling import Sample, Value
from ledgerfold.scripts.scaffold.shapes import (
    ANY,
    MAX_EVENTS,
    MAX_FIELDS,
    NONE,
    SCALARS,
    DictOf,
    Field,
    Form,
    ListOf,
    Record,
    Shape,
    TooLarge,
    TupleOf,
    Type,
    is_symbol,
    numbered,
    one_of,
)

_DEEPEST = 6  # below this a value is Any
_MOST_CONSTANTS = 32  # a second topic with more values than this is data
_LONGEST_ROW = 12  # a longer vec is a list, whatever it holds

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def inferred_shapes(samples: Iterable[Sample]) -> list[Shape]:
    """Each sample fits one of them."""
    shapes = []
    for symbol, named in _grouped(samples, lambda sample: sample.text(0)).items():
        for prefix, prefixed in _by_prefix(symbol, named) if symbol else [((), named)]:
            for (_, form), alike in _grouped(prefixed, _layout).items():
                shapes.append(_shape(prefix, form, alike))
                if len(shapes) > MAX_EVENTS:
                    raise TooLarge(f"over {MAX_EVENTS} kinds of event")
    return sorted(shapes, key=lambda shape: shape.prefix)


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _by_prefix(symbol: str, samples: list[Sample]) -> Iterator[tuple[tuple[str, ...], list[Sample]]]:
    """A second topic of text is part of the name, as in ("SoroswapPair", "swap"), or data, as in ("price", "BTC").

    It is taken for data where several values come with one shape, unless the first is capitalised like a contract.
    """
    groups = _grouped(samples, lambda sample: sample.text(1))
    one_shape = len(groups) > 1 and symbol.islower() and len(set(map(_outline, samples))) == 1
    if one_shape or len(groups) > _MOST_CONSTANTS or not all(groups):
        yield (symbol,), samples
    else:
        yield from (((symbol, str(second)), group) for second, group in groups.items())


def _outline(sample: Sample) -> Hashable:
    return tuple(_type_of([value], "") for value in (*sample.topics, sample.data))


def _layout(sample: Sample) -> tuple[int, Form]:
    data = sample.data
    return len(sample.topics), "VEC" if data.kind == "VEC" else "MAP" if data.is_struct else "SINGLE"


def _shape(prefix: tuple[str, ...], form: Form, samples: list[Sample]) -> Shape:
    columns = list(zip(*(sample.topics[len(prefix) :] for sample in samples), strict=True))
    if len(columns) > MAX_FIELDS:
        raise TooLarge(f"an event of over {MAX_FIELDS} topics")
    values = [sample.data for sample in samples]
    name = " ".join(prefix if "".join(prefix[:1]).islower() else prefix[-1:]) or "unnamed"
    if form == "MAP" and (fields := _keyed_fields(values)):
        data = fields
    elif form == "VEC" and (items := _columns(values)):
        data = _numbered("value", items)
    else:
        form, data = "SINGLE", _numbered("value", [values]) if any(each.kind != "VOID" for each in values) else ()
    doc = f"Inferred from {len(samples):,} recent event{'s' * (len(samples) > 1)}."
    return Shape(name, prefix, _numbered("topic", columns), data, form, doc)


def _numbered(word: str, columns: Sequence[Sequence[Value]]) -> tuple[Field, ...]:
    names = numbered(word, len(columns))
    return tuple(Field(name, _type_of(column, name)) for name, column in zip(names, columns, strict=True))


def _columns(vecs: list[Value]) -> list[tuple[Value, ...]]:
    """Their items by position, if they are short and of one length."""
    lengths = {len(each.items) for each in vecs}
    if len(lengths) > 1 or max(lengths) > _LONGEST_ROW:
        return []
    return list(zip(*(each.items for each in vecs), strict=True))


def _keyed_fields(maps: list[Value], depth: int = 0) -> tuple[Field, ...]:
    """Empty unless the maps read as one struct."""
    by_key = _grouped((pair for each in maps for pair in each.pairs), lambda pair: pair[0].text or "")
    if len(by_key) > MAX_FIELDS or not all(map(is_symbol, by_key)):
        return ()
    fields = []
    for key, pairs in by_key.items():
        seen = _type_of([value for _, value in pairs], key, depth)
        fields.append(Field(key, seen if len(pairs) == len(maps) else one_of([seen, NONE]), key=key))
    return tuple(fields)


def _type_of(values: Sequence[Value], name: str, depth: int = 0) -> Type:
    """A type that takes all of these. A struct in it is called `name`."""
    if depth >= _DEEPEST:
        return ANY
    options: list[Type] = []
    for kind, alike in _grouped(values, lambda value: value.kind).items():
        read = {"VEC": _vec_type, "MAP": _map_type}.get(kind)
        options.append(read(alike, name, depth + 1) if read else SCALARS.get(kind, ANY))
    # A value that was only ever void is an option whose other case has not been seen.
    return one_of([ANY, NONE] if options == [NONE] else options)


def _vec_type(vecs: list[Value], name: str, depth: int) -> Type:
    items = [item for each in vecs for item in each.items]
    if len({item.kind for item in items}) > 1 and (columns := _columns(vecs)):
        return TupleOf(tuple(_type_of(column, name, depth) for column in columns))
    return ListOf(_type_of(items, name, depth))


def _map_type(maps: list[Value], name: str, depth: int) -> Type:
    if fields := _keyed_fields(maps, depth):
        return Record(name, fields)
    pairs = [pair for each in maps for pair in each.pairs]
    return DictOf(_type_of([key for key, _ in pairs], name, depth), _type_of([v for _, v in pairs], name, depth))
