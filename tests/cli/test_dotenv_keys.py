from pathlib import Path

import pytest

from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.settings import ALIASES, FORMS
from ledgerfold.scripts.unused import refuse_mistyped

OURDAO = """DRAIN_MAX_PAGES DRAIN_MAX_MS INDEXER_QUARANTINE_AFTER_FAILURES INDEXER_RESET_ON_CONTRACT_CHANGE
    DB_IDLE_TIMEOUT_MS DB_APPLICATION_NAME OURDAO_PROCESS_ROLE MIGRATION_LOCK_TIMEOUT_MS MAINTENANCE_INTERVAL_MS
    HTTP_CONNECTION_TIMEOUT_MS STATS_CACHE_MS STATS_MAX_CONCURRENT STATS_RETRY_AFTER_SECONDS REDIS_URL
    MEMBER_CACHE_TTL_SECONDS HISTORY_CACHE_TTL_SECONDS NONCE_STORE NONCE_MAX_ENTRIES NONCE_SWEEP_INTERVAL_MS
    OTEL_ENABLED OTEL_SERVICE_NAME WORKER_DIAGNOSTICS_PORT TEST_DATABASE_URL RUN_RPC_SMOKE"""
OTHERS = """STENION_RATE_LIMIT_SALT NODE_ENV DATABASE_URL_2 DB_HOST DB_PORT POSTGRES_PASSWORD PGSSLMODE PGPASSFILE
    NFT_CONTRACT_ID VITE_STELLAR_LEDGER_CLOSE_TIME_SECONDS NEXT_PUBLIC_SOROBAN_RPC_URL HOSTNAME AWS_REGION"""


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(*lines, only=None):
    """Each key, with the one that is offered for it."""
    Path(".env").write_text("\n".join(lines))
    try:
        refuse_mistyped(only)
    except LedgerfoldError as refusal:
        return {words[5].strip("."): words[11].strip(".") for words in map(str.split, str(refusal).splitlines())}
    return {}


def test_near_misses_and_our_own_prefixes_are_refused_together_with_the_nearest_setting():
    meant = {
        "DATABSE_URL": "DATABASE_URL",
        "port": "PORT",
        "POLL_INTERVAL": "POLL_INTERVAL_MS",
        "SOROBAN_RPC_ULR": "SOROBAN_RPC_URL",
        "STENION_HORIZON_URLS": "STENION_HORIZON_URL",
        "LEDGERFOLD_DIR": "LEDGERFOLD_DATA_DIR",
        "RISK_INTERVAL": "RISK_INTERVAL_MS",
        "RISK_RPC_URL_2": "RISK_RPC_URL",
    }
    assert refused(*(f"{name}=1" for name in meant), "NODE_ENV=test", "LOG_LEVL=") == meant


def test_settings_and_other_programs_keys_are_let_be():
    assert refused(*(f"{name}=1" for name in (*FORMS, *ALIASES, *OURDAO.split(), *OTHERS.split()))) == {}


@pytest.mark.parametrize("guess", ["STELLAR_RPC_URL", "RPC_URL"])
def test_another_name_for_the_rpc_is_refused_only_while_ours_is_unset(guess, monkeypatch):
    monkeypatch.delenv("SOROBAN_RPC_URL", raising=False)
    assert refused(f"{guess}=1") == {guess: "SOROBAN_RPC_URL"}
    assert refused(f"{guess}=1", "SOROBAN_RPC_URL=1") == {}
    monkeypatch.setenv("SOROBAN_RPC_URL", "1")
    assert refused(f"{guess}=1") == {}


def test_a_webhooks_variable_may_have_any_name():
    Path("ledgerfold.toml").write_text('[[webhooks]]\nsecret_env = "LEDGERFOLD_SECRET"\nurl_env = "RISK_HOOK"\n')
    assert refused("LEDGERFOLD_SECRET=1", "RISK_HOOK=1", "RISK_HOOKS=1").keys() == {"RISK_HOOKS"}


def test_a_command_that_reads_few_settings_minds_only_those():
    assert refused("DATABSE_URL=1", "SOROBAN_RPC_ULR=1", only=["SOROBAN_RPC_URL"]).keys() == {"SOROBAN_RPC_ULR"}


def test_a_mistyped_key_stops_a_command_and_its_value_is_not_shown(unconfigured):
    (unconfigured.folder / ".env").write_text("DATABSE_URL=postgres://ana:hunter2@db\n")
    stopped = unconfigured.run("migrate")
    assert stopped.code == 1
    assert ".env has the unknown key DATABSE_URL. The nearest known one is DATABASE_URL." in stopped.stderr
    assert "hunter2" not in stopped.stderr
