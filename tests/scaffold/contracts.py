"""Specs and events for `init`, and ways to try what it makes of them."""

import json
from pathlib import Path

from stellar_sdk import xdr as x

from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.stellar.specs import spec_of
from ledgerfold.readmodel.testing import fold, raw
from ledgerfold.readmodel.testing.events import Timeline
from ledgerfold.scripts.scaffold.declared import declared_shapes
from ledgerfold.scripts.scaffold.project import project_for
from ledgerfold.scripts.scaffold.sampling import samples_of
from tests.indexing import SHARED

CONTRACT = xdr.contract(1)
ROOT = Path(__file__).parents[2]
REAL = SHARED / "data/chain"
SINGLE, VEC, MAP = range(3)


def scalar(name):
    return x.SCSpecTypeDef(x.SCSpecType[f"SC_SPEC_TYPE_{name}"])


def compound(name, **body):
    return x.SCSpecTypeDef(x.SCSpecType[f"SC_SPEC_TYPE_{name}"], **body)


def vec_of(item):
    return compound("VEC", vec=x.SCSpecTypeVec(item))


def udt(name):
    return compound("UDT", udt=x.SCSpecTypeUDT(name))


def struct(name, fields, doc=b""):
    members = [x.SCSpecUDTStructFieldV0(doc, *each) for each in fields]
    body = x.SCSpecUDTStructV0(doc, b"", name, members)
    return x.SCSpecEntry(x.SCSpecEntryKind.SC_SPEC_ENTRY_UDT_STRUCT_V0, udt_struct_v0=body)


def union(name, cases, doc=b""):
    kind = x.SCSpecUDTUnionCaseV0Kind.SC_SPEC_UDT_UNION_CASE_TUPLE_V0
    members = [x.SCSpecUDTUnionCaseV0(kind, tuple_case=x.SCSpecUDTUnionCaseTupleV0(doc, n, [t])) for n, t in cases]
    body = x.SCSpecUDTUnionV0(doc, b"", name, members)
    return x.SCSpecEntry(x.SCSpecEntryKind.SC_SPEC_ENTRY_UDT_UNION_V0, udt_union_v0=body)


def event(name, prefix, topics=(), data=(), form=MAP, doc=b""):
    params = [
        x.SCSpecEventParamV0(doc, *each, x.SCSpecEventParamLocationV0(location))
        for location, fields in ((1, topics), (0, data))
        for each in fields
    ]
    body = x.SCSpecEventV0(doc, b"", name, list(map(x.SCSymbol, prefix)), params, x.SCSpecEventDataFormat(form))
    return x.SCSpecEntry(x.SCSpecEntryKind.SC_SPEC_ENTRY_EVENT_V0, event_v0=body)


def wasm_of(*entries):
    section = b"\x0econtractspecv0" + b"".join(each.to_xdr_bytes() for each in entries)
    size = bytes(len(section) >> shift & 127 | 128 * (shift < 28) for shift in range(0, 29, 7))
    return b"\0asm\1\0\0\0\0" + size + section


PAID = event(b"Paid", [b"paid"], [(b"from", scalar("ADDRESS"))], [(b"amount", scalar("I128"))])


def paid(amount):
    return [xdr.symbol("paid"), xdr.account_address(1)], xdr.struct(amount=xdr.i128(amount))


def real_events():
    """By contract."""
    found = {}
    for each in map(json.loads, (REAL / "events.jsonl").read_text().splitlines()):
        if each["_network"] == "mainnet":
            found.setdefault(each["contractId"], []).append(each)
    return found


def real_specs():
    return {
        path.stem: [x.SCSpecEntry.from_xdr(each) for each in json.loads(path.read_text())["entries"]]
        for path in sorted(REAL.glob("specs/*.json"))
    }


class Made:
    """A project, loaded, with its samples folded. Any that is quarantined raises."""

    def __init__(self, entries=(), events=(), name="contract"):
        timeline = Timeline(CONTRACT)
        events = [timeline.add(raw(*each)) for each in events]
        self.project = project_for(name, CONTRACT, declared_shapes(spec_of(wasm_of(*entries))), samples_of(events))
        self.source, self.module = self.project.files[f"{name}.py"], {"__name__": __name__}
        exec(self.source, self.module)
        self.projection = self.module["projection"]
        self.folded = fold(self.projection, events)

    def rows(self, table):
        """Without the four columns that every table has."""
        [row_type] = [each for each in self.projection.row_types if each.__table__.name == table]
        names = row_type.__struct_fields__[4:-2]
        return [{name: getattr(row, name) for name in names} for row in self.folded.rows(row_type)]
