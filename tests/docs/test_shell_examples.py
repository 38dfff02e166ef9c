"""The shell blocks that no test of their own subject runs. They need bash, curl, jq and openssl."""

import asyncio
import json

import pytest
from stellar_sdk import Keypair

from ledgerfold.indexer.simulator import Chain, TokenHistory, write_lake, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.simulator.markets import MarketActivity
from tests.docs import shell
from tests.docs.pages import block, blocks
from tests.processes import Commands
from tests.risk.observing import serving_webhook

pytestmark = pytest.mark.services

HISTORY = TokenHistory(transfers=30, accounts=4, per_ledger=10)
TOKEN, HOLDER = HISTORY.contract, xdr.account(1)
DOCUMENTED = "CAS3J7GYLGXMF6TDJBBYYSE3HQ6BBSMLNUQ34T6TZMYMW2EVH34XOWMA"
RUN = f"ledgerfold run --watch {TOKEN}=token\n"


@pytest.fixture
def chain():
    return HISTORY.chain()


@pytest.fixture
def commands(database_url, node):
    with Commands(DATABASE_URL=database_url, SOROBAN_RPC_URL=node.url, POLL_INTERVAL_MS=20) as commands:
        yield commands


@pytest.fixture
def run(commands, chain):
    def run(script, replacing=None, **variables):
        return shell.run(commands, chain.latest, script, {"C…": TOKEN, **(replacing or {})}, **variables)

    return run


def test_the_readme_indexes_a_token(run, node):
    ours = {
        "pip install '.[embedded]'": "",
        "https://soroban-testnet.stellar.org": node.url,
        "CDLZFC3SYJYDZT7K67VZ75HPJVIEUVNIXF47ZG2FB2RMQQVU2HHGCYSC": TOKEN,
    }
    events, accounts, frame = run(block("README.md", "sh", "curl"), ours)
    assert [each["symbol"] for each in json.loads(events)["items"]] == ["transfer"] * 3
    assert {each["address"]: int(each["net"]) for each in json.loads(accounts)["items"]} == HISTORY.expected().nets
    assert frame.startswith("id: ")


def test_an_auditor_gets_from_a_balance_to_the_bytes(run, chain):
    start, body = blocks("docs/archive-api.md", "sh")
    overview, variables, *steps = blocks("docs/auditing.md", "sh")
    find_the_reply = """
        until [ $(curl -H "$AUTH" $API/events/$EVENT/provenance | jq -r .bodyStatus) = kept ]; do sleep 0.1; done
        RESPONSE=$(curl -H "$AUTH" $API/events/$EVENT/provenance | jq -r .responseId); ID=$RESPONSE
    """
    script = "".join([start.replace("C…", "C…=token"), variables, find_the_reply, *steps, body, overview])
    stats, row, events, origin, hashed, again, digest, *_ = run(
        script, CONTRACT=TOKEN, HOLDER=HOLDER, EVENT=chain.events[0]["id"]
    )
    assert "bySource" in json.loads(stats)
    assert json.loads(row)["item"]["last_event"] == json.loads(events)["items"][-1]["id"]
    assert hashed == again == f"{json.loads(origin)['bodyHash']}  -"
    assert json.loads(digest)["count"] == HISTORY.transfers


def test_a_lake_is_backfilled(run, chain, tmp_path):
    write_lake(chain, tmp_path)
    ours = {"60000000": chain.oldest, "60100000": chain.latest, "/mnt/ledgers": tmp_path}
    assert "Backfilled 30 events" in "".join(run(block("docs/backfill.md", "sh"), ours))


def test_psql_reaches_the_embedded_server_and_finds_a_transaction(run, chain):
    tx, written = chain.events[0]["txHash"], "ced297df9a2f6a65269e111f5bd6de49b9e03b64a2d082108dbe92f7ccd57846"
    query = f"{block('docs/database.md', 'sh', 'psql').strip()} <<'END'\n{block('docs/database.md', 'sql')}END"
    *_, row, count = run(RUN + query, {written: tx, written[:8]: tx[:8]}, DATABASE_URL="")
    assert (row.split()[:3], count) == ([TOKEN, "|", "transfer"], "(1 row)")


@pytest.mark.parametrize("chain", [Chain()], ids=["dao"])
def test_a_dao_on_your_own_database_lists_loans_and_takes_a_signed_request(run, commands, chain, database_url):
    activity = DaoActivity(chain, TOKEN)
    for _ in range(60):
        activity.add_ledger()
        chain.close()
    sign_in = f"python - <<'END'\n{block('docs/sign-in.md', 'python')}END"
    script = block("docs/database.md", "sh", "DATABASE_URL") + block("docs/dao-api.md", "sh") + sign_in
    ours = {"postgresql://ledgerfold:secret@localhost/ledgerfold": '"$OURS"', "S…": Keypair.random().secret}
    (commands.folder / "ledgerfold.toml").write_text(block("docs/dao.md", "toml").replace(DOCUMENTED, TOKEN))
    loans, marked = run(script, ours, CONTRACT_ID=TOKEN, DATABASE_URL="", OURS=database_url)
    assert {each["status"] for each in json.loads(loans)} == {"active"}
    assert marked == "{'updated': 0}"


def test_init_starts_a_project_that_serves(run, chain, node):
    contract = xdr.contract(9)
    chain.emit(contract, [xdr.symbol("swap")], xdr.struct(amount=xdr.i128(7)))
    chain.close()
    *_, swaps = run(block("docs/init.md", "sh"), {"C…": contract, "=…": f"={node.url}"})
    assert [each["amount"] for each in json.loads(swaps)["items"]] == ["7"]


async def test_a_webhook_is_sent_transfers(run, commands):
    async with serving_webhook() as webhook:
        entry = block("docs/webhooks.md", "toml").replace("https://shop.example.org/stellar", webhook.url)
        (commands.folder / "ledgerfold.toml").write_text(f"{entry}from_ledger = 1\n")
        sent = "until [ $(curl localhost:4000/api/v1/status | jq '.webhooks[0].toLedger') = $TIP ]; do sleep 0.1; done"
        await asyncio.to_thread(run, block("docs/webhooks.md", "sh") + sent)
    assert [each["data"]["symbol"] for each in webhook.bodies] == ["transfer"] * HISTORY.transfers


def test_the_registry_scores_markets_and_a_reader_gets_the_same_score(commands, chain, node):
    first, second, *_ = (each for each in MarketActivity(chain).targets if each.adapter == "BlendAdapter")
    entry = block("docs/registry.md", "toml")
    markets = entry.replace("C…", first.contract_id).replace("my-pool", "blend") + entry.replace(
        "C…", second.contract_id
    )
    (commands.folder / "ledgerfold.toml").write_text(markets)
    script = [
        block("docs/registry.md", "sh"),
        "until curl localhost:4000/api/v1/protocol/blend/observations/1 >states.jsonl; do sleep 0.1; done\n",
        *blocks("docs/registry-api.md", "sh"),
        block("docs/methodology.md", "sh"),
    ]
    ours = {"https://mainnet.sorobanrpc.com": node.url, "https://horizon.stellar.org": node.url}
    printed = shell.run(commands, "", "".join(script), ours, RISK_CRON_SECRET="sesame", RISK_REQUESTS_PER_SECOND=0)
    listed, scored, cycle, under_version_1 = map(json.loads, printed)
    assert "protocols" in listed
    assert scored["safetyScore"] == json.loads((commands.folder / "states.jsonl").read_text())["safetyScore"]
    assert {each["id"] for each in cycle["results"] if each["status"] == "ok"} == {"blend", "my-pool"}
    assert under_version_1.keys() == scored.keys()
