import csv
import json

import pytest

from ledgerfold.indexer.audit.digests import read_digest
from ledgerfold.indexer.feed import Filter
from ledgerfold.indexer.simulator import Chain, xdr
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.exports import writing
from ledgerfold.scripts.exports.checking import check_export
from ledgerfold.scripts.exports.writing import export
from tests.indexer.helpers import A, B, emit, index

HOSTILE = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'a"\r\n=1', "1e5", "é;=1"]


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
async def ids(indexer, chain, monkeypatch):
    monkeypatch.setattr(writing, "_READ_SIZE", 5)
    for text in HOSTILE:
        chain.emit(A, [xdr.string(text)], xdr.string(text))
    emit(chain, A, B, each=2, ledgers=3)
    return await index(indexer, A, B)


@pytest.mark.parametrize("form", ["jsonl", "csv"])
async def test_an_export_has_the_served_digest_and_each_change_names_its_line(database, ids, tmp_path, form):
    manifest = await export(database, file := tmp_path / "a", form, Filter(A))
    assert (manifest.count, manifest.digest) == (14, (await read_digest(database, A)).digest)
    lines = file.read_text().splitlines()
    at = 2 if form == "csv" else 1  # of the second event

    def verdict(changed, end="\n", encoding="utf-8"):
        file.write_bytes(end.join(changed).encode(encoding))
        return check_export(file)

    def edited(old, new):
        return verdict([*lines[:at], lines[at].replace(old, new, 1), *lines[at + 1 :]]).detail

    assert verdict(lines).outcome == verdict(lines, "\r\n", "utf-8-sig").outcome == "passed"
    assert edited("+1", "+2").startswith(f"Line {at + 1}, event {ids[1]}, was changed: `symbol`")
    assert edited("AAAADg", "AAAADw").startswith(f"Line {at + 1}, event {ids[1]}, was changed")
    assert verdict(lines[:at] + lines[at + 1 :]).detail.startswith(f"Line {at + 1}, event {ids[2]},")
    assert verdict(lines[:-1]).detail.startswith("The file holds 13 events")
    with pytest.raises(LedgerfoldError, match="not UTF-8"):
        verdict(lines, encoding="utf-16")


async def test_chain_text_stays_text_in_a_spreadsheet(database, ids, tmp_path):
    await export(database, file := tmp_path / "a.csv", "csv", Filter())
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert [row["data"] for row in rows[:8]] == ["'" + json.dumps(text, ensure_ascii=False)[1:-1] for text in HOSTILE]
    assert not any(cell.startswith(tuple("=+-@\t\r")) for row in rows for cell in row.values())


async def test_a_cell_cannot_hide_its_change_behind_the_true_value(database, ids, tmp_path):
    await export(database, file := tmp_path / "a.csv", "csv", Filter())
    file.write_text(file.read_text().replace('''"'+1"''', '''"'9"",""symbol"":""+1"''', 1))
    assert check_export(file).detail.startswith("Line 3 is not an exported event: its `symbol` is")


async def test_a_line_cannot_hide_a_second_value_for_a_key(database, ids, tmp_path):
    await export(database, file := tmp_path / "a", "jsonl", Filter())
    file.write_text(file.read_text().replace("{", '{"symbol":"forged",', 1))
    assert check_export(file).detail.startswith(f"Line 1, event {ids[0]}, is not written as")


async def test_filters_and_ledgers_narrow_it(database, ids, chain, tmp_path):
    await export(database, file := tmp_path / "a", "jsonl", Filter(B, "ping"), chain.latest, chain.latest)
    assert [json.loads(line)["id"] for line in file.read_text().splitlines()] == ids[-2:]
    with pytest.raises(LedgerfoldError, match="not a range within"):
        await export(database, tmp_path / "b", "jsonl", Filter(), last=chain.latest + 1)


async def test_a_file_is_neither_replaced_unasked_nor_left_half_written(database, ids, tmp_path, monkeypatch):
    (file := tmp_path / "a").write_text("mine")
    with pytest.raises(LedgerfoldError, match="exists"):
        await export(database, file, "jsonl", Filter())
    monkeypatch.setattr(writing, "encode", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await export(database, file, "csv", Filter(), overwrite=True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


async def test_the_commands_export_and_name_what_was_tampered_with(ledgerfold, unconfigured, database, ids, tmp_path):
    assert "Wrote 20 events" in ledgerfold.run("export", str(file := tmp_path / "a.csv")).stdout
    assert unconfigured.run("verify", str(file)).wait() == 0
    await database.rows("alter table ledgerfold.events disable trigger append_only")
    await database.rows("delete from ledgerfold.events where symbol = '+1'")
    done = ledgerfold.run("verify")
    assert (done.wait(), f"log: differs. Event {ids[1]} was appended" in done.stdout) == (1, True)
