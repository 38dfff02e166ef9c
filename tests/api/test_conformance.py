"""Generated requests, against a server that holds a DAO, a token and scored markets."""

import asyncio
import json
import sys

from ledgerfold.api.keys import Key, Scope
from ledgerfold.indexer.markets import observations, roster
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.dao import DaoActivity
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.readmodel.dao import dao
from ledgerfold.readmodel.risk.handlers import risk
from ledgerfold.readmodel.token import token
from ledgerfold.readmodel.worker import fold_observations
from tests.api.archived import archive
from tests.api.serving import TOKEN, serving, transfer
from tests.risk.logged import TARGETS, failed, observed

DAO = xdr.contract(7)
CHECKS = "no_failure,status_code_conformance,content_type_conformance,response_schema_conformance"
# It stands in for not_a_server_error, which could only be told to allow every 503.
HOOKS = """
import schemathesis

@schemathesis.check
def no_failure(context, response, case):
    if response.status_code >= 500:
        refusal = response.json()
        assert (response.status_code, refusal.get("code")) == (503, "LEDGER_NOT_REACHED")
        assert (refusal["foldedLedger"] or 0) < refusal["minLedger"] == int(case.query["minLedger"])
"""


def with_examples(document, examples):
    """A generated address has no right checksum, so rows are reached only through these."""
    for methods in document["paths"].values():
        for operation in methods.values():
            for parameter in operation["parameters"]:
                if parameter["name"] in examples and (parameter["required"] or parameter["name"] == "limit"):
                    parameter["example"] = examples[parameter["name"]]
    return document


async def test_no_request_fails_or_gets_an_answer_outside_the_document(indexer, chain, node, database_url, tmp_path):
    activity = DaoActivity(chain, DAO)
    for _ in range(40):
        activity.add_ledger()
        transfer(chain)
        chain.close()
    indexer.projections = [dao, token]
    await indexer.watch({DAO: ["dao"], TOKEN: ["token"]})
    await indexer.catch_up()
    async with indexer.database.transaction() as connection:
        await roster.record(connection, [TARGETS["blend"]])
        await observations.append(connection, observed("blend"), failed("blend"))
    await fold_observations(indexer.database, risk)
    ids = {"uuid": await archive(indexer.database), "event": (await indexer.logged_ids())[0]}
    settings = {"rpc": Endpoint(node.url), "keys": (Key.of("every-scope", *Scope),), "min_ledger_wait": 0.001}
    async with serving(database_url, indexer.projections, **settings) as api:
        examples = {"address": activity.accounts[1], "id": 0, "limit": 200, "observation": 1}
        document = with_examples(await api.json("/docs/json"), examples)
        for path, methods in document["paths"].items():
            if path.startswith("/api/v1/protocol/"):
                methods["get"]["parameters"][0]["example"] = "blend"
            elif path.startswith("/api/v1/") and "/models/" not in path and "{id}" in path:
                [operation] = methods.values()
                operation["parameters"][0]["example"] = ids["event" if "/events/" in path else "uuid"]
        (tmp_path / "api.json").write_text(json.dumps(document))
        (tmp_path / "hooks.py").write_text(HOOKS)
        run = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "schemathesis.cli", "run", "api.json", "--url", str(api.base_url)),
            *("--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "4", "--seed", "1"),
            *("--exclude-path-regex", "/stream$", "--suppress-health-check", "all", "--no-shrink", "--warnings", "off"),
            *("--exclude-path", "/api/cron/run-indexer"),  # with no worker to run a cycle, 500 is its right answer
            *("--header", "Authorization: Bearer every-scope"),
            cwd=tmp_path,
            env={"NO_PROXY": "*", "SCHEMATHESIS_HOOKS": "hooks"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        report, _ = await run.communicate()
    assert (run.returncode, b" passed" in report) == (0, True), report.decode()
