"""The code that `init` writes."""

import ast
import os
import random
import subprocess
import sys

import pytest
from stellar_sdk import xdr as x

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel.tables import is_name
from ledgerfold.scripts.scaffold.shapes import TooLarge
from tests.indexing import needs_shared
from tests.scaffold import contracts
from tests.scaffold.contracts import PAID, REAL, Made, compound, event, paid, scalar, struct, udt, union, vec_of

ANA = xdr.account(1)
I128, U32 = scalar("I128"), scalar("U32")
S = xdr.symbol


def test_a_declared_event_gets_a_typed_table_with_its_addresses_indexed():
    made = Made([PAID], [paid(5)])
    assert made.rows("paid") == [{"from_": ANA, "amount": 5}]
    assert made.projection.tables[0].indexes == ("from_",)
    assert "all fit" in made.project.notes[0]


def test_a_name_in_a_spec_loses_its_rust_path():
    terms = b"::lending_pool::storage::Terms"
    opened = event(b"::lending_pool::events::OpenedEvent", [b"opened"], data=[(b"terms", udt(terms))])
    made = Made([opened, struct(terms, [(b"rate", U32)])])
    assert [table.name for table in made.projection.tables] == ["opened", "other_events"]
    assert "class Terms(" in made.source


def test_events_that_the_spec_omits_or_does_not_fit_get_tables_of_their_own():
    made = Made([PAID], [paid(5), ([S("paid")], xdr.u32(6)), ([S("frozen")], xdr.void())])
    assert [made.rows(name) for name in ("paid", "paid_2", "frozen", "other_events")] == [
        [{"from_": ANA, "amount": 5}],
        [{"value": 6}],
        [{}],
        [],
    ]
    assert "2 of them fit no declaration, so inferred 2 shapes" in made.project.notes[0]


def test_a_second_topic_that_names_the_event_is_part_of_its_prefix():
    made = Made(
        events=[
            ([xdr.string("Pair"), S("sync")], xdr.struct(reserve=xdr.i128(1))),
            ([xdr.string("swap"), xdr.string("sender")], xdr.address(ANA)),
            ([xdr.string("swap"), xdr.string("amount in")], xdr.i128(2)),
        ]
    )
    assert made.rows("sync") == [{"reserve": 1}]
    assert (made.rows("swap_sender"), made.rows("swap_amount_in")) == ([{"value": ANA}], [{"value": 2}])
    made.folded.then([contracts.raw([xdr.string("Pair"), S("skim")], xdr.void())])
    assert made.rows("other_events") == [{"symbol": "Pair"}]


def test_a_second_topic_that_varies_under_one_shape_is_a_column():
    made = Made(events=[([S("price"), S(asset)], xdr.i128(1)) for asset in ("BTC", "XLM")])
    assert made.rows("price") == [{"topic": "BTC", "value": 1}, {"topic": "XLM", "value": 1}]


def test_one_name_with_several_shapes_loses_no_data():
    values = [xdr.void(), xdr.struct(a=xdr.u32(1)), xdr.struct(b=xdr.i128(2)), xdr.vec(), xdr.vec(xdr.u32(3))]
    made = Made(events=[([S("set")], each) for each in values])
    assert made.rows("set") == [{"a": 1, "b": None}, {"a": None, "b": 2}]
    assert (made.rows("set_2"), made.rows("set_3")) == ([{"value": "[]"}, {"value": "[3]"}], [{}])


def test_events_with_no_symbol_are_typed_too():
    made = Made(events=[([xdr.address(ANA)], xdr.u32(1)), ([], xdr.i128(2))])
    assert (made.rows("unnamed"), made.rows("unnamed_2")) == ([{"topic": ANA, "value": 1}], [{"value": 2}])


def test_keys_that_are_reserved_or_clash_keep_their_values():
    keys = ["origin", "class", "xmin", "ledger", "Amount", "amount", "from", "from_", "_", "9"]
    made = Made(events=[([S("e")], xdr.struct({key: xdr.string(key) for key in keys}))])
    assert made.rows("e") == [
        {"origin_": "origin", "class_": "class", "xmin_": "xmin", "ledger_": "ledger", "amount_2": "Amount"}
        | {"amount": "amount", "from_2": "from", "from_": "from_", "value": "_", "value_9": "9"}
    ]


def test_a_struct_that_holds_itself_ends_in_any():
    node = struct(b"Node", [(b"children", vec_of(udt(b"Node")))])
    assert "children: list[Any]" in Made([node, event(b"Grown", [b"grown"], data=[(b"root", udt(b"Node"))])]).source


def nested(depth):
    return vec_of(nested(depth - 1)) if depth else U32


def holding(type_):
    return event(b"E", [b"e"], data=[(b"a", type_)])


DOUBLING = [struct(b"T%d" % n, [(b"f%d" % k, udt(b"T%d" % (n + 1))) for k in range(9)]) for n in range(12)]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([event(b"E%d" % n, [b"e"]) for n in range(201)], "over 200 events"),
        ([event(b"E", [b"e"], data=[(b"f%d" % n, U32) for n in range(65)])], "over 64 fields"),
        ([holding(nested(17))], "over 16 deep"),
        ([*DOUBLING, holding(udt(b"T0"))], "over 20,000 types"),
    ],
)
def test_a_spec_past_a_limit_is_refused(entries, cause):
    with pytest.raises(TooLarge, match=cause):
        Made(entries)


def test_a_sample_of_too_many_kinds_is_refused():
    with pytest.raises(TooLarge, match="over 200 kinds"):
        Made(events=[([S(f"e{n}")], xdr.void()) for n in range(201)])


AWKWARD = [
    *b"class None True import str int list bytes field datetime self l O I Any Event Row Rows Address I128".split(),
    *b"event table projection Occurrence OtherEvent other_events place_of Exception origin deployment xmin".split(),
    *b"event_id first_event untraced contract limit order select user amount Amount AMOUNT amount_ amount_2".split(),
    *b"_ __init__ 0 1 007 test_x TestX raw fold account SwapRow swap".split(),
    *(b"", b" ", b"a" * 29 + b"x", b"a" * 29 + b"y", b"aB" * 15, b"\0", b"\xff\xfe", b"\\", b"{name}", b"%s"),
    *(b'"""\nPWNED()\n"""', b"'); drop table x; --", b'"); PWNED(("', b"\n# type: ignore", b"\r# ruff: noqa"),
    *(each.encode() for each in ("é", "ｃｌａｓｓ", "名前", "\u202e", "😀")),  # noqa: RUF001
]
SCALARS = ["VAL", "BOOL", "VOID", "ERROR", "U32", "TIMEPOINT", "I256", "BYTES", "SYMBOL", "ADDRESS", "MUXED_ADDRESS"]


def awkward(seed):
    """A spec and some events, with a bad name wherever one can stand."""
    draw = random.Random(seed)
    types = draw.sample(AWKWARD, 3)

    def word():
        return draw.choice(AWKWARD)

    def some(make, most):
        return [make() for _ in range(draw.randint(0, most))]

    def type_():
        return draw.choice(
            [
                *[lambda: scalar(draw.choice(SCALARS))] * 7,
                lambda: udt(draw.choice(types)),
                lambda: udt(draw.choice(types)),
                lambda: vec_of(scalar(draw.choice(SCALARS))),
                lambda: compound("OPTION", option=x.SCSpecTypeOption(type_())),
                lambda: compound("MAP", map=x.SCSpecTypeMap(type_(), scalar("U32"))),
                lambda: compound("TUPLE", tuple=x.SCSpecTypeTuple(some(type_, 2))),
            ]
        )()

    def fields(most):
        return some(lambda: (word(), type_()), most)

    def value(depth=0):
        plain = [
            xdr.void,
            lambda: xdr.string(word()),
            lambda: xdr.u32(1),
            lambda: xdr.i128(-1),
            lambda: xdr.address(ANA),
        ]
        collections = [
            lambda: xdr.vec(*some(lambda: value(depth + 1), 3)),
            lambda: xdr.mapping(dict(some(lambda: (xdr.string(word()), value(depth + 1)), 4))),
            lambda: xdr.mapping(dict(some(lambda: (value(depth + 1), value(depth + 1)), 2))),
        ]
        return draw.choice(plain + collections * (depth < 3))()

    entries = [struct(types[0], fields(4), word()), struct(types[1], fields(4)), union(types[2], fields(3), word())]
    entries += some(lambda: event(word(), some(word, 2), fields(2), fields(6), draw.randrange(3), word()), 5)
    names = [xdr.string(word()) for _ in range(2)]
    events = some(lambda: (some(lambda: draw.choice(names), 2) + some(value, 1), value()), 10)
    return entries, events


def test_any_names_give_harmless_code_that_folds_every_sample():
    for seed in range(60):
        made = Made(*awkward(seed))
        assert made.rows("other_events") == [], seed
        for table in made.projection.tables:
            assert all(map(is_name, [table.name, *(each.name for each in table.columns)])), seed
        for name in ("contract.py", "test_contract.py"):
            source = made.project.files[name]
            assert source.isascii(), seed
            assert "PWNED" not in {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}, seed


def real_projects():
    """Each spec, alone and with its protocol's events; and the events of each contract that was captured."""
    by_contract, specs = contracts.real_events(), contracts.real_specs()
    events = [each for found in by_contract.values() for each in found if each["_source"].startswith("captures/")]
    yield from ((entries, []) for entries in specs.values())
    for protocol in ("soroswap", "phoenix", "aquarius", "reflector", "rare"):
        captured = [(each["topic"], each["value"]) for each in events if protocol in each["_source"]]
        assert captured
        yield [], captured
        yield from ((entries, captured) for name, entries in specs.items() if name.startswith(protocol))


@needs_shared
def test_no_event_of_a_real_contract_is_quarantined_or_left_untyped():
    asset_spec = contracts.real_specs()["stellar-asset-contract"]  # which real assets' events do not fit
    for found in contracts.real_events().values():
        entries = asset_spec if len(found) > 100 else []
        if entries or found[0]["_source"].startswith("captures/"):
            made = Made(entries, [(each["topic"], each["value"]) for each in found])
            assert sum(len(made.rows(name)) for name in made.project.tables[:-1]) == len(found)


def test_projects_pass_mypy_ruff_and_their_own_tests(tmp_path):
    cases = [([PAID], [paid(1)]), ([], []), *map(awkward, range(37)), *(real_projects() if REAL.exists() else ())]
    for number, (entries, events) in enumerate(cases):
        made = Made(entries, events, f"project_{number}")
        assert made.rows("other_events") == []
        for name, text in made.project.files.items():
            (tmp_path / name).write_text(text)
    # mypy cannot follow an editable install, so it is shown the folders under their package's name.
    (library := tmp_path / ".library/ledgerfold").mkdir(parents=True)
    for folder in ("readmodel", "indexer", "schema"):
        (library / folder).symlink_to(contracts.ROOT / folder)
    for command in (
        "ruff check --no-cache --isolated --select B,C4,E4,E7,E9,F,I,RUF,SIM,UP,W .",
        "pytest -q -p no:schemathesis -p no:hypothesispytest --assert=plain",
        "mypy --strict --follow-imports=silent .",
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command.split()],
            cwd=tmp_path,
            env=os.environ | {"MYPYPATH": str(library.parent)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
