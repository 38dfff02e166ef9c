import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stellar_sdk import Address, scval
from stellar_sdk import xdr as sdk

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.addresses import from_strkey, is_address, to_strkey
from ledgerfold.indexer.stellar.values import DecodeError, Kind, addresses_in, escape, symbol_of, to_json, to_python


def word(number):
    return int(number).to_bytes(4)


def raw(size, head=b""):
    return st.binary(min_size=size, max_size=size).map(lambda body: head + body)


def joined(*parts):
    return st.tuples(*parts).map(b"".join)


def counted(items):
    return st.lists(items, max_size=3).map(lambda each: word(1) + word(len(each)) + b"".join(each))


ADDRESSES = {
    "G": raw(32, word(0) + word(0)),
    "C": raw(32, word(1)),
    "M": raw(40, word(2)),
    "B": raw(32, word(3) + word(0)),
    "L": raw(32, word(4)),
    "W": raw(40, word(5)),
}
addresses = st.one_of(*ADDRESSES.values())
awkward = st.lists(st.sampled_from([b"\\", b"\0", b"x00", b"\xff", b"\xc3", b"\xa9", word(18)])).map(b"".join)
texts = st.binary(max_size=40) | st.text(max_size=10).map(str.encode) | awkward
opaque = texts.map(lambda data: xdr.binary(data)[4:])
executables = raw(32, word(0)) | st.just(word(1)) | joined(st.just(word(2)), addresses, opaque)
WIDE = {Kind.U64: 8, Kind.I64: 8, Kind.TIMEPOINT: 8, Kind.DURATION: 8}
WIDE |= {Kind.U128: 16, Kind.I128: 16, Kind.U256: 32, Kind.I256: 32}
SCALARS = {kind: raw(size) for kind, size in WIDE.items()} | {
    Kind.BOOL: st.booleans().map(word),
    Kind.VOID: raw(0),
    Kind.ERROR: raw(4, word(0)) | joined(st.integers(1, 9).map(word), st.integers(0, 9).map(word)),
    Kind.U32: raw(4),
    Kind.I32: raw(4),
    Kind.BYTES: opaque,
    Kind.STRING: opaque,
    Kind.SYMBOL: st.text("abXY09_", max_size=32).map(lambda name: xdr.symbol(name)[4:]),
    Kind.ADDRESS: addresses,
    Kind.INSTANCE_KEY: raw(0),
    Kind.NONCE_KEY: raw(8),
    Kind.EXECUTABLE_TAG: opaque,
}


def collections(items):
    entries = counted(joined(items, items))
    return {
        Kind.VEC: counted(items),
        Kind.MAP: entries,
        Kind.CONTRACT_INSTANCE: joined(executables, entries | st.just(word(0))),
    }


def tagged(bodies):
    return st.one_of(*(joined(st.just(word(kind)), body) for kind, body in bodies.items()))


values = st.recursive(tagged(SCALARS), lambda items: tagged(collections(items)), max_leaves=6)
BODIES = SCALARS | collections(values)


def strkey(address):
    return Address.from_xdr_sc_address(address).address


def expected(value, *, json):
    """The documented form, from what stellar-sdk decoded."""

    def mapping(entries):
        pairs = [(expected(each.key, json=json), expected(each.val, json=json)) for each in entries.sc_map]
        with suppress(TypeError):
            if len(dict(pairs)) == len(pairs) and (not json or all(isinstance(key, str) for key, _ in pairs)):
                return dict(pairs)
        return [{"key": key, "value": item} for key, item in pairs] if json else pairs

    match Kind(value.type):
        case Kind.VEC:
            return [expected(item, json=json) for item in value.vec.sc_vec]
        case Kind.MAP:
            return mapping(value.map)
        case Kind.ADDRESS:
            return strkey(value.address)
        case Kind.ERROR:
            error = value.error
            code = error.contract_code.uint32 if error.contract_code else error.code.value
            return {"error": error.type.name.removeprefix("SCE_").lower(), "code": code}
        case Kind.INSTANCE_KEY:
            return {"ledgerKey": "contract_instance"}
        case Kind.NONCE_KEY:
            return {"ledgerKey": "nonce", "nonce": str(value.nonce_key.nonce.int64)}
        case Kind.CONTRACT_INSTANCE:
            code, storage = value.instance.executable, value.instance.storage
            executable = {"type": "stellar_asset"}
            if code.wasm_hash:
                executable = {"type": "wasm", "hash": code.wasm_hash.hash.hex()}
            if ref := code.external_ref:
                owner, tag = strkey(ref.executable_owner), escape(ref.tag.sc_string)
                executable = {"type": "external", "owner": owner, "tag": tag}
            return {"executable": executable, "storage": storage and mapping(storage)}
        case Kind.STRING | Kind.EXECUTABLE_TAG:
            return escape((value.str or value.executable_tag).sc_string)
        case Kind.BYTES if json:
            return scval.to_native(value).hex()
        case kind if json and kind in WIDE:
            return str(scval.to_native(value))
    return scval.to_native(value)


def walk(value):
    yield value
    entries = value.map or (value.instance and value.instance.storage)
    for item in value.vec.sc_vec if value.vec else ():
        yield from walk(item)
    for entry in entries.sc_map if entries else ():
        yield from (*walk(entry.key), *walk(entry.val))


@pytest.mark.parametrize("kind", sdk.SCValType, ids=lambda kind: kind.name)
@settings(max_examples=20)
@given(data=st.data())
def test_every_kind_reads_as_the_sdk_reads_it(kind, data):
    encoded = word(kind) + data.draw(BODIES[kind])
    value = sdk.SCVal.from_xdr_bytes(encoded)
    # By repr, because True == 1.
    assert repr(to_python(encoded)) == repr(expected(value, json=False))
    assert repr(to_json(encoded)) == repr(expected(value, json=True))


@pytest.mark.parametrize("letter", ADDRESSES)
@settings(max_examples=15)
@given(data=st.data())
def test_strkeys_agree_with_the_sdk_both_ways(letter, data):
    encoded = data.draw(ADDRESSES[letter])
    text = strkey(sdk.SCAddress.from_xdr_bytes(encoded))
    assert (text[0], to_strkey(encoded), from_strkey(text)) == (letter, text, encoded)
    mistyped = text[:9] + ("B" if text[9] == "A" else "A") + text[10:]
    assert not any(map(is_address, [mistyped, text[:-1], text + "A", text.lower(), letter, letter + "é"]))


@given(st.lists(values | addresses.map(lambda body: word(Kind.ADDRESS) + body), max_size=4))
def test_addresses_are_found_at_any_depth(items):
    encoded = xdr.vec(*items)
    inside = walk(sdk.SCVal.from_xdr_bytes(encoded))
    assert addresses_in(encoded) == [each.address.to_xdr_bytes() for each in inside if each.address]


@given(texts)
def test_the_escape_is_reversible_and_fit_for_postgres(data):
    text = escape(data).encode()
    assert b"\0" not in text
    assert re.sub(rb"\\(?:\\|x(..))", lambda m: bytes([int(m[1], 16)]) if m[1] else b"\\", text) == data


def test_only_nul_backslash_and_invalid_bytes_are_escaped():
    assert escape("é\n\0\\".encode() + b"\xff") == "é\n" + r"\x00\\\xff"


def assert_refused(encoded):
    for read in (to_python, to_json):
        with pytest.raises(DecodeError):
            read(encoded)
    assert symbol_of(encoded) is None
    assert all(address in encoded for address in addresses_in(encoded))


@settings(max_examples=50)
@given(values)
def test_a_value_cut_short_or_run_on_is_refused(encoded):
    for size in range(len(encoded)):
        assert_refused(encoded[:size])
    assert_refused(encoded + b"\0")


@settings(max_examples=300)
@given(st.lists(st.integers(0, 24).map(word) | st.binary(max_size=8)).map(b"".join))
def test_random_bytes_are_read_or_refused_with_a_decode_error(encoded):
    try:
        to_python(encoded)
    except DecodeError:
        assert_refused(encoded)
    else:
        to_json(encoded)


@pytest.mark.parametrize("head", [word(13), word(14), word(15), word(16) + word(1), word(17) + word(1)])
def test_a_huge_declared_length_is_refused(head):
    assert_refused(head + word(2**32 - 1) + xdr.void() * 4)


@pytest.mark.parametrize("head", [word(16), word(17), word(19) + word(1)], ids=["vec", "map", "instance"])
def test_nesting_is_read_to_the_hosts_limit_and_refused_past_it(head):
    level = head + word(1) + word(1) + (b"" if head == word(16) else xdr.symbol("k"))
    assert to_python(level * 100 + xdr.void())
    for depth in (101, 20_000):
        assert_refused(level * depth + xdr.void())
