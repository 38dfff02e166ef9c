"""Finding a few fields in a large XDR value without decoding the rest.

Each type becomes a generated function that takes the index of a value's first word and returns the index after its
last. It builds no objects, and crosses a run of fixed-size fields in one addition. The code is generated from the
SDK's definitions alone, never from the bytes that it reads.
"""

import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from textwrap import indent
from typing import Any, NamedTuple, TypeAlias

from ledgerfold.indexer.stellar.definitions import Array, Field, Fixed, Opaque, Record, Type, Union, definition_of

Words: TypeAlias = Sequence[int]
Span: TypeAlias = tuple[str, int, int]  # a mark, the index of its first word, and the index after its last

_PADDING_CHECK = """\
if length & 3 and words[at - 1] << 8 * (length & 3) & 0xFFFFFFFF:
    raise ValueError("some padding is not zero")
"""


class Walk(NamedTuple):
    spans: list[Span]  # in the order in which they end, so a value comes after its parts
    end: int


def words_of(data: bytes) -> Words:
    words = array("I", data)
    if sys.byteorder == "little":
        words.byteswap()
    return words


class _Found(Exception):
    pass


class Walker:
    """A mark is a union's name or a `Type.field`. A marked array or option gives a span for each item.

    A walk raises ValueError for an unknown arm or enum value, a length past its limit, bad padding, and a value
    that is cut short or too deep.
    """

    def __init__(self, root: str, marks: Collection[str]) -> None:
        self._marks, self._unused = marks, set(marks)
        self._functions: dict[str, str] = {}
        self._call(root)
        if self._unused:
            raise LookupError(f"{root} holds no {sorted(self._unused)}")
        namespace: dict[str, Any] = {}
        exec("\n".join(self._functions.values()), namespace)
        self._walk_root: Callable[[Words, int, Callable[[Span], None]], int] = namespace[root]

    def walk(self, words: Words, start: int) -> Walk:
        spans: list[Span] = []
        return Walk(spans, self._run(words, start, spans.append))

    def walk_to(self, mark: str, words: Words, start: int) -> list[Span]:
        """The spans up to the first with this mark. What follows it is not read."""
        spans = []

        def note(span: Span) -> None:
            spans.append(span)
            if span[0] == mark:
                raise _Found

        with suppress(_Found):
            self._run(words, start, note)
        return spans

    def _run(self, words: Words, start: int, note: Callable[[Span], None]) -> int:
        # Every turn of a generated loop reads a word further on, so no claimed length costs more than the input's.
        with suppress(IndexError):
            try:
                if (end := self._walk_root(words, start, note)) <= len(words):
                    return end
            except RecursionError:
                raise ValueError("a value is nested too deeply") from None
        raise ValueError("it is cut short")

    def _call(self, name: str) -> str:
        if name not in self._functions:
            self._functions[name] = ""  # a recursive type finds itself here
            body = self._marked(name, self._code(definition_of(name), name, 0), 0)
            self._functions[name] = _block(f"def {name}(words, at, note)", body + "return at\n")
        return f"at = {name}(words, at, note)\n"

    def _code(self, type: Type, owner: str, depth: int) -> str:
        """Statements that move `at` past one value. `depth` keeps the variables of nested values apart."""
        if (size := self._size(type, owner)) is not None:
            return _advance(size)
        match type:
            case str():
                return self._code(definition_of(type), type, depth) if self._is_small(type) else self._call(type)
            case Opaque(most):
                return _length(most, owner) + "at += (length + 7) >> 2\n" + _PADDING_CHECK
            case Array():
                return self._array(type, owner, "", depth)
            case Record(fields):
                return self._fields(fields, owner, depth)
            case _:
                assert isinstance(type, Union)
                return self._union(type, owner, depth)

    def _fields(self, fields: list[Field], owner: str, depth: int, pending: int = 0) -> str:
        code = ""
        for name, type in fields:
            mark = f"{owner}.{name}"
            if mark not in self._marks and (size := self._size(type, owner)) is not None:
                pending += size
            elif isinstance(type, Array):
                code, pending = code + _advance(pending) + self._array(type, owner, mark, depth), 0
            else:
                code, pending = (
                    code + _advance(pending) + self._marked(mark, self._code(type, owner, depth + 1), depth + 1),
                    0,
                )
        return code + _advance(pending)

    def _array(self, type: Array, owner: str, mark: str, depth: int) -> str:
        code = _length(type.most, owner)
        if mark not in self._marks and (size := self._size(type.item, owner)) is not None:
            return code + f"at += 1 + length * {size}\n"
        item = self._marked(mark, self._code(type.item, owner, depth + 1), depth + 1)
        # An item of fixed size reads nothing, so the loop would not notice the end of the input.
        checked = "words[at]\n" + item if self._size(type.item, owner) is not None else item
        return (
            code
            + "at += 1\n"
            + _block("if length", item if type.most == 1 else _block("for _ in range(length)", checked))
        )

    def _union(self, type: Union, owner: str, depth: int) -> str:
        cases = defaultdict(list)
        for case, arm in type.arms.items():
            cases[self._fields([arm], owner, depth, pending=1)].append(case)
        code = "arm = words[at]\n"
        for number, (body, values) in enumerate(cases.items()):
            test = f"arm in {set(values)}" if len(values) > 1 else f"arm == {values[0]}"
            code += _block(f"{'elif' if number else 'if'} {test}", body)
        return code + _block("else", f"raise ValueError(f'{owner} has no arm {{arm}}')\n")

    def _marked(self, mark: str, code: str, depth: int) -> str:
        if mark not in self._marks:
            return code
        self._unused.discard(mark)
        return f"start{depth} = at\n{code}note(({mark!r}, start{depth}, at))\n"

    def _size(self, type: Type, owner: str) -> int | None:
        """In words, if it is always the same and there is nothing inside to check or to note."""
        match type:
            case Fixed(words):
                return words
            case str():
                return self._size(definition_of(type), type)
            case Record(fields):
                sizes = [None if f"{owner}.{name}" in self._marks else self._size(each, owner) for name, each in fields]
                return None if None in sizes else sum(filter(None, sizes))
        return None

    def _is_small(self, name: str) -> bool:
        """Whether to write it in place, as a call would cost more than its work."""
        type = definition_of(name)
        if isinstance(type, Union):
            return name not in self._marks and all(self._size(arm.type, name) is not None for arm in type.arms.values())
        return not isinstance(type, Record)


def _advance(words: int) -> str:
    return f"at += {words}\n" if words else ""


def _length(most: int, owner: str) -> str:
    refusal = f"raise ValueError(f'{owner} has a length of {{length}}, above its limit of {most}')\n"
    return "length = words[at]\n" + (_block(f"if length > {most}", refusal) if most < 2**32 - 1 else "")


def _block(head: str, body: str) -> str:
    return f"{head}:\n{indent(body, '    ')}"
