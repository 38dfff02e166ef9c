"""Does what compose.yaml and the Dockerfile say, with processes in place of containers."""

import json
import re
import subprocess
from functools import partial
from pathlib import Path

import pytest
import yaml
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ledgerfold.indexer.simulator import TokenHistory
from ledgerfold.schema.embedded import temporary_postgres
from tests.docs import shell
from tests.docs.pages import ROOT, block
from tests.processes import COMMAND, Commands, free_port
from tests.schema.dumps import client_programs, rows

pytestmark = pytest.mark.services

HISTORY = TokenHistory(transfers=30, accounts=4, per_ledger=10)
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
IMAGE_CHECK = json.loads(re.search(r"(?m)^HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1])


@pytest.fixture
def chain():
    return HISTORY.chain()


@pytest.fixture
def ledgerfold(node):
    with Commands(SOROBAN_RPC_URL=node.url, POLL_INTERVAL_MS=20) as commands:
        (commands.folder / "ledgerfold.toml").write_text(f'watch = ["{HISTORY.contract}=token"]')
        yield commands


@pytest.fixture
def compose():
    """With the variables that the page has its reader make. Each is required, and has no default."""
    with Commands() as commands:
        script = block("docs/deployment.md", "sh", "docker")
        lines = shell.run(commands, "", script, {"docker compose up --build --detach": "cat .env"})
    given = dict(line.split("=") for line in lines)
    text = re.sub(r"\$\{(\w+):\?.*?\}", lambda found: given[found[1]], (ROOT / "compose.yaml").read_text())
    assert "$" not in text
    return yaml.safe_load(text)


@pytest.fixture
def server(compose):
    """As the image leaves it: the roles are made, and each needs its password."""
    with temporary_postgres() as conninfo:
        subprocess.run(
            [client_programs(conninfo) / "psql", "--set=ON_ERROR_STOP=1", conninfo],
            input=compose["configs"]["roles"]["content"].encode(),
            env=compose["services"]["postgres"]["environment"],
            check=True,
        )
        rules = Path(rows(conninfo, "show hba_file")[0][0])
        rules.write_text(f"local ledgerfold all scram-sha-256\n{rules.read_text()}")
        rows(conninfo, "select pg_reload_conf()")
        yield conninfo


def test_the_services_index_and_serve_and_are_healthy(compose, server, ledgerfold):
    services, address = compose["services"], {key: conninfo_to_dict(server)[key] for key in ("host", "port")}

    def variables(service):
        given = service["environment"]
        return given | {"DATABASE_URL": make_conninfo(given["DATABASE_URL"], **address), "PORT": free_port()}

    def is_healthy(service, given):
        program, *arguments = service["healthcheck"]["test"][1:] if "healthcheck" in service else IMAGE_CHECK
        environment = {name: str(value) for name, value in (ledgerfold.variables | given).items()}
        command = [COMMAND.with_name(program), *arguments]
        return subprocess.run(command, env=environment, cwd=ledgerfold.folder, capture_output=True).returncode == 0

    del services["postgres"]
    migrate = services.pop("migrate")
    assert ["ledgerfold", *migrate["command"]] == block("docs/deployment.md", "sh", "--api-role").split()
    assert not any(is_healthy(each, variables(each)) for each in services.values())
    assert ledgerfold.run(*migrate["command"], **variables(migrate)).code == 0

    copies = [
        (each, variables(each)) for each in services.values() for _ in range(each.get("deploy", {}).get("replicas", 1))
    ]
    running = [ledgerfold.start(*service["command"], **given) for service, given in copies]
    for process, (service, given) in zip(running, copies, strict=True):
        process.until(partial(is_healthy, service, given))
        if ports := service.get("ports"):
            assert [re.fullmatch(r"127\.0\.0\.1:\d+:(\d+)", each)[1] for each in ports] == re.findall(
                r" PORT=(\d+)", DOCKERFILE
            )
            ledgerfold.variables["PORT"] = given["PORT"]
            accounts = process.until(lambda: ledgerfold.get("/api/v1/models/token/accounts", minLedger=1003))
            assert {each["address"]: int(each["net"]) for each in accounts["items"]} == HISTORY.expected().nets

    connected = """select usename, count(distinct application_name) from pg_stat_activity
                   where application_name ~ '^ledgerfold.(api|worker)' group by 1"""
    running[0].until(lambda: dict(rows(server, connected)) == {"ledgerfold_api": 2, "ledgerfold_owner": 2})
    assert [each.stop() for each in running] == [0] * 4
