"""`ledgerfold init`, against a simulated node."""

import subprocess
import sys

import pytest
from stellar_sdk import Asset

from ledgerfold.indexer.simulator import Fault, xdr
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.stellar.rpc import Rpc
from ledgerfold.indexer.stellar.specs import MAX_WASM_BYTES
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.scaffold.project import project_for, with_pytest_settings, write
from ledgerfold.scripts.scaffold.sampling import MOST_EVENTS, recent_events
from ledgerfold.scripts.scaffold.survey import check_name, shapes_in_file, survey
from tests.processes import Commands
from tests.scaffold.contracts import CONTRACT, PAID, paid, wasm_of

WASM = wasm_of(PAID)


@pytest.fixture
async def rpc(node):
    async with Rpc(Endpoint(node.url)) as rpc:
        yield rpc


async def surveyed(rpc, contract=CONTRACT):
    project = await survey(rpc, "contract", contract)
    return list(project.tables[:-1]), " ".join(project.notes)


async def test_the_spec_is_read_from_the_deployed_wasm(chain, rpc):
    chain.state.deploy(CONTRACT, WASM)
    assert await surveyed(rpc) == (
        ["paid"],
        "The spec declares 1 event. There were no recent events to check it against.",
    )


async def test_an_archived_contract_is_read_all_the_same(chain, rpc):
    chain.state.deploy(CONTRACT, WASM).archived = True
    tables, notes = await surveyed(rpc)
    assert (tables, "is archived" in notes) == (["paid"], True)


async def test_an_external_reference_is_followed_to_its_owners_code(chain, rpc):
    chain.state.deploy_reference(CONTRACT, WASM, owner=xdr.contract(2), tag="v1")
    tables, notes = await surveyed(rpc)
    assert (tables, f"chosen by {xdr.contract(2)}" in notes) == (["paid"], True)


async def test_an_asset_gets_token_whether_or_not_it_is_deployed(chain, rpc):
    chain.state.deploy_asset(CONTRACT)
    native, impostor = Asset.native().contract_id(chain.passphrase), xdr.contract(2)
    for each in (native, impostor):
        chain.emit(each, [xdr.symbol("burn"), xdr.account_address(1), xdr.string("native")], xdr.i128(1))
    chain.close()
    for each in (CONTRACT, native):
        assert (await survey(rpc, "contract", each)).files == {"ledgerfold.toml": f'watch = ["{each}=token"]\n'}
    assert (await surveyed(rpc, impostor))[0] == ["burn"]


async def test_a_missing_contract_is_refused_with_the_network_that_was_asked(rpc):
    with pytest.raises(LedgerfoldError, match=r"There is no contract C.*Test SDF Network.*SOROBAN_RPC_URL"):
        await surveyed(rpc)


@pytest.mark.parametrize("cause", ["does not have its Wasm", "spec cannot be read"])
async def test_without_a_readable_spec_events_are_inferred(chain, rpc, cause):
    chain.state.deploy(CONTRACT, WASM[:-3])
    if "have" in cause:
        del chain.state.entries[next(iter(chain.state.entries))]
    chain.emit(CONTRACT, *paid(1))
    chain.close()
    tables, notes = await surveyed(rpc)
    assert (tables, cause in notes, "inferred 1 shape" in notes) == (["paid"], True, True)


async def test_sampling_reaches_back_through_quiet_ledgers_on_a_slow_node(chain, node, rpc):
    emitted = []
    for _ in range(3):
        emitted.append(chain.emit(CONTRACT, *paid(1)))
        chain.close(9_999)
    node.fail(Fault.SCAN_LIMIT)
    assert sorted(each.id for each in await recent_events(rpc, CONTRACT)) == emitted


async def test_sampling_a_busy_contract_stops_at_its_limit(chain, node, rpc):
    chain.close(50_000)
    for _ in range(MOST_EVENTS + 1):
        chain.emit(CONTRACT, *paid(1))
    chain.close()
    assert (len(await recent_events(rpc, CONTRACT)), node.calls["getEvents"]) == (MOST_EVENTS, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"(module)", "compiled Wasm"),
        (WASM[:-3], "compiled Wasm"),
        (bytes(MAX_WASM_BYTES + 1), "is over"),
        (None, "read"),
    ],
    ids=["text", "cut", "large", "absent"],
)
def test_a_file_that_is_no_contract_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "c.wasm").write_bytes(content)
    with pytest.raises(LedgerfoldError, match=cause):
        shapes_in_file(tmp_path / "c.wasm")


@pytest.mark.parametrize("name", ["json", "msgspec", "class", "dao", "My-Pool", "../x", ""])
def test_a_name_that_could_not_be_imported_or_watched_is_refused(name):
    with pytest.raises(LedgerfoldError, match="--name"):
        check_name(name)


def test_nothing_is_written_if_any_file_or_link_is_in_the_way(tmp_path):
    (tmp_path / "b").symlink_to(tmp_path / "nowhere")
    with pytest.raises(LedgerfoldError, match="Nothing was written"):
        write(tmp_path, {"a": "", "b": ""})
    assert [each.name for each in tmp_path.iterdir()] == ["b"]


def test_a_write_that_fails_part_way_leaves_nothing(tmp_path):
    with pytest.raises(LedgerfoldError, match="Cannot write"):
        write(tmp_path / "new/folder", {"a": "", "b" * 300: ""})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("options", [[], ["-p", "no:asyncio"]], ids=["with pytest-asyncio", "without"])
def test_a_new_projects_test_passes_with_no_warning(tmp_path, options):
    write(tmp_path, with_pytest_settings(project_for("contract", None, [], []), tmp_path).files)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:schemathesis", "-p", "no:hypothesispytest", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "warning" in done.stdout) == (0, "", False), done.stdout


def test_a_folders_own_pytest_settings_are_not_hidden(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    project = project_for("contract", None, [], [])
    assert with_pytest_settings(project, tmp_path) == project


def test_run_serves_what_init_wrote(chain, node, database_url):
    chain.state.deploy(CONTRACT, WASM)
    chain.emit(CONTRACT, *paid(5))
    keys = ["select", "order", "xmin", "user"]
    chain.emit(CONTRACT, [xdr.string("'; drop --")], xdr.struct({key: xdr.vec(xdr.u32(1)) for key in keys}))
    tip = chain.close()
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=f"{node.url}?apikey=hush-hush") as ledgerfold:
        started = ledgerfold.run("init", CONTRACT.lower())
        assert (started.code, started.stdout.splitlines()[-1:]) == (0, ["Next: ledgerfold run"]), started.stderr
        files = {
            name: (ledgerfold.folder / name).read_text()
            for name in ("ledgerfold.toml", "contract.py", "test_contract.py")
        }
        assert "hush" not in "".join([*files.values(), started.stdout, started.stderr])
        running = ledgerfold.start("run")
        running.until(lambda: (ledgerfold.get("/api/v1/status") or {}).get("foldedLedger") == tip)
        page = ledgerfold.get("/api/v1/models/contract/paid", from_=xdr.account(1))
        assert ([row["amount"] for row in page["items"]], page["coverage"]["quarantined"]) == (["5"], 0)
        [row] = ledgerfold.get("/api/v1/models/contract/drop")["items"]
        assert [row[name] for name in ("select", "order_", "xmin_", "user")] == [[1]] * 4


def test_a_node_that_is_down_is_named_with_no_traceback():
    with Commands() as ledgerfold:
        failed = ledgerfold.run("init", CONTRACT)
        [said] = failed.logged("fatal")
        assert (failed.code, "is unreachable" in said["event"], "SOROBAN_RPC_URL" in said["event"]) == (1, True, True)
        assert not (ledgerfold.folder / "ledgerfold.toml").exists()
