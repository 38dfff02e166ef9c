import logging
import os
import re
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict
from stellar_sdk import Keypair

from ledgerfold.api.settings import ApiSettings
from ledgerfold.indexer.archive.settings import ArchiveSettings
from ledgerfold.indexer.simulator import xdr
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.roles.api import api_settings
from ledgerfold.scripts.settings import FORMS, Settings, load_settings
from ledgerfold.scripts.watches import fold_settings, watch_list

ROOT = Path(__file__).parents[2]
ONE, TWO = xdr.contract(1), xdr.contract(2)
SEED = Keypair.from_raw_ed25519_seed(bytes(32)).secret
CLEAN = f"PORT=4100\nCONTRACT_ID={ONE}\nDATABASE_URL=postgresql://ana:pa$$${{word}}@db/ledger\nLOG_LEVEL=warn\n"


@pytest.fixture(autouse=True)
def empty_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})


def loaded(dotenv, **environment):
    Path(".env").write_bytes(dotenv if isinstance(dotenv, bytes) else dotenv.encode())
    os.environ.update(environment)
    return load_settings()


def refusal(function, *arguments):
    with pytest.raises(LedgerfoldError) as raised:
        function(*arguments)
    return str(raised.value)


def test_defaults_are_loopback_and_the_embedded_database():
    settings = load_settings()
    assert (settings.host, settings.port, settings.conninfo) == ("127.0.0.1", 4000, None)
    assert (settings.events_page_limit, settings.poll_interval_ms, settings.network_passphrase) == (10_000, 1000, None)


def test_environment_wins_over_the_file_and_empty_means_unset():
    settings = loaded("PORT=1\nSTART_LEDGER=7\nHOST=\n", PORT="2", START_LEDGER="", DATABASE_URL=" ")
    assert (settings.port, settings.start_ledger, settings.host, settings.conninfo) == (2, 7, "127.0.0.1", None)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("=", " = ").replace("\n", " \t\n\n  "),
        CLEAN.replace("=", '="').replace("\n", ' " # a note\n'),
        CLEAN.replace("=", "='").replace("\n", "'\n"),
        re.sub("(?m)^(?=.)", "export ", CLEAN).rstrip(),
        CLEAN.replace(ONE, ONE.lower()).replace("warn", "WARN"),
        CLEAN + "TEST_DATABASE_URL=x\nHTTP_CONNECTION_TIMEOUT_MS=1\nPG_PORT=1\nREDIS_URL=x\n",
    ],
)
def test_file_reads_the_same_however_it_was_saved(text):
    assert loaded(text) == Settings(
        port=4100, contract_id=ONE, database_url="postgresql://ana:pa$$${word}@db/ledger", log_level=logging.WARNING
    )


@pytest.mark.parametrize("line", ["PGPASSWORD hunter2", 'PGPASSWORD="hunter2', "PGPASSWORD:hunter2", "=hunter2"])
def test_unreadable_line_is_named_by_its_number_alone(line):
    assert refusal(loaded, f"# Mine\r\nPORT=1\r\n\r\n\r\n{line}\r\n") == (
        "Line 5 of .env cannot be read. Expected NAME=value, with any quote closed."
    )


def test_file_in_another_encoding_is_refused():
    assert refusal(loaded, CLEAN.encode("utf-16")) == ".env is not UTF-8 text. Save it again as UTF-8."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "80a"),
        ("PORT", "65536"),
        ("EVENTS_PAGE_LIMIT", "10,000"),
        ("POLL_INTERVAL_MS", "1.5"),
        ("START_LEDGER", "-1"),
        ("LOG_LEVEL", "loud"),
        ("TRUST_PROXY", "ture"),
        ("PRIVATE_NOTIFICATIONS", "2"),
        ("RATE_LIMIT_MAX", "1e3"),
        ("OPERATOR_ADDRESSES", ONE),
        ("HOST", "localhost:4000"),
        ("HOST", "127.0.0.256"),
        ("CONTRACT_ID", ONE[:-1]),
        ("CONTRACT_ID", xdr.account(1)),
        ("CONTRACT_IDS", f"{ONE};{TWO}"),
    ],
)
def test_bad_value_is_shown_with_the_expected_form(name, value):
    assert refusal(Settings.parse, {name: value}) == f"{name} cannot be {value!r}. Expected {FORMS[name].expected}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SOROBAN_RPC_URL", "rpc.example.org/hunter2"),
        ("SOROBAN_RPC_URL", "https:///hunter2"),
        ("SOROBAN_RPC_URL", "https://ana:hunter2"),
        ("SOROBAN_RPC_URL", "https://hunter2/x@rpc.example.org"),
        ("SOROBAN_RPC_URL", "https://rpc.example.org&key=hunter2"),
        ("SOROBAN_RPC_URL", "https://[hunter2]/"),
        ("STELLAR_RPC_HEADERS", "Bearer hunter2"),
        ("STELLAR_RPC_HEADERS", "X-Key:hunter2\r\nHost:other"),
        ("DATABASE_URL", "postgresql://ana:x@hunter2@db/ledger"),
        ("DATABASE_URL", "postgresql://ana:12/hunter2@db/ledger"),
        ("DATABASE_URL", "postgresql://ana:x/y?hunter2@db/ledger"),
        ("DATABASE_URL", "postgresql://ana:%hunter2@db/ledger"),
        ("DATABASE_URL", "postgresql://ana:hunter2/ledger"),
        ("DATABASE_URL", "postgresql+asyncpg://ana:hunter2@db/ledger"),
        ("DATABASE_URL", "host=db password=x hunter2"),
        ("PGHOST", "postgresql://ana:hunter2@db/ledger"),
        ("PORT", "postgresql://ana:hunter2@db/ledger"),
    ],
)
def test_bad_value_that_may_hold_a_secret_is_not_shown(name, value):
    assert refusal(Settings.parse, {name: value}) == f"{name} is malformed. Expected {FORMS[name].expected}."


@example("?@")
@given(st.text("ab1@/:?#%=,&[] ", min_size=1, max_size=6))
def test_database_password_is_read_as_a_password_or_refused(password):
    try:
        url = Settings.parse({"DATABASE_URL": f"postgresql://ana:{password}@db/ledger"}).database_url
    except LedgerfoldError:
        return
    assert conninfo_to_dict(url) | {"password": ""} == {"user": "ana", "password": "", "host": "db", "dbname": "ledger"}


@pytest.mark.parametrize("key", [SEED, SEED.lower(), SEED[:-3], f"{ONE},{SEED}"])
def test_secret_key_pasted_as_a_contract_id_is_not_shown(key):
    for message in refusal(Settings.parse, {"CONTRACT_IDS": key}), refusal(watch_list, [f"{key}=token"], Settings()):
        assert "a secret key" in message
        assert SEED[1:20] not in message.upper()


def test_secrets_are_taken_out_of_what_a_library_says():
    settings = Settings(database_url="postgresql://ana:a%40b@db/ledger", soroban_rpc_url="http://127.0.0.1/hunter2")
    assert settings.redact("a@b, a%40b, hunter2") == "[redacted], [redacted], [redacted]"


def test_headers_split_at_their_first_colon():
    settings = Settings.parse({"STELLAR_RPC_HEADERS": "Authorization: Bearer a:b, X-Team:ops,"})
    assert settings.endpoint.headers == {"Authorization": "Bearer a:b", "X-Team": "ops"}


def test_two_kinds_of_authorization_are_refused():
    variables = {"SOROBAN_RPC_URL": "http://ana:key@127.0.0.1", "STELLAR_RPC_HEADERS": "authorization:key"}
    assert "Keep one of the two" in refusal(Settings.parse, variables)


def test_libpq_variables_in_the_file_reach_libpq():
    assert loaded("PGHOST=db\nPGSSLMODE=verify-full\n", PGPORT="").conninfo == ""
    assert {name: value for name, value in os.environ.items() if name.startswith("PG")} == {
        "PGHOST": "db",
        "PGSSLMODE": "verify-full",
    }


def test_opentelemetrys_variables_in_the_file_reach_its_libraries():
    assert loaded(
        "OTEL_ENABLED=true\nOTEL_SERVICE_NAME=file\nOTEL_TRACES_SAMPLER=always_on\n", OTEL_SERVICE_NAME="own"
    ).otel_enabled
    assert (os.environ["OTEL_SERVICE_NAME"], os.environ["OTEL_TRACES_SAMPLER"]) == ("own", "always_on")


def test_variables_that_name_no_server_leave_the_embedded_one():
    assert loaded("", PGDATA="/data", PG_MAJOR="17", PGTZ="UTC").conninfo is None


def test_example_names_every_setting_with_its_default():
    example = (ROOT / ".env.example").read_text()
    named = dict(re.findall(r"(?m)^(?:# )?([A-Z_]+)=(.*)$", example))
    assert named.keys() == FORMS.keys()
    assert asdict(loaded(example)) == asdict(Settings())
    uncommented = asdict(loaded("".join(f"{name}={value}\n" for name, value in named.items())))
    assert uncommented == asdict(Settings())


def test_watch_options_add_up_in_their_order():
    options = [TWO, f" {ONE.lower()} = token", "ALL", f"{TWO}=token", f"{ONE}=token"]
    assert list(watch_list(options, Settings()).items()) == [(TWO, ["token"]), (ONE, ["token"]), ("all", [])]


def test_watch_options_replace_the_file():
    Path("ledgerfold.toml").write_bytes(f'\ufeffwatch = [\r\n  "{ONE}=token",\r\n]\r\n'.encode())
    assert watch_list([], Settings()) == {ONE: ["token"]}
    assert watch_list(["all"], Settings(contract_id=TWO)) == {"all": []}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('wacth = ["all"]', "unknown key 'wacth'. The nearest known one is 'watch'"),
        ('watch = "all"', "not a list of strings"),
        ("\nwatch = [all]", "not valid TOML: Invalid value (at line 2"),
        ('watch = ["all=tokens"]', "unknown projection 'tokens'. Expected one of: token"),
        ('watch = ["C123"]', "watch in ledgerfold.toml cannot be 'C123'. Expected all, or a contract id"),
    ],
)
def test_mistake_in_the_project_file_is_named(text, said):
    Path("ledgerfold.toml").write_text(text)
    assert said in refusal(watch_list, [], Settings())


def test_contract_id_means_the_dao_projection():
    assert watch_list([], Settings(contract_id=ONE)) == {ONE: ["dao"]}
    assert watch_list([], Settings(contract_id=ONE, contract_ids=(TWO,))) == {TWO: ["dao"]}


def test_fold_settings_are_read_for_each_contract():
    Path("ledgerfold.toml").write_text(f'[settings.{ONE.lower()}]\nstake_curve = "linear"\nmax_loan_duration = 60')
    assert fold_settings({ONE: ["dao", "token"]}) == {ONE: {"stake_curve": "linear", "max_loan_duration": "60"}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'[settings.{ONE}]\ncurve = "linear"', "unknown key 'curve'. The nearest known one is 'stake_curve'"),
        (f'[settings.{ONE}]\nstake_curve = "cubic"', "Invalid enum value 'cubic' - at `$.stake_curve`"),
        (f"[settings.{ONE}]\nmax_loan_duration = -1", "Expected `int` >= 0"),
        (f'[settings.{TWO}]\nstake_curve = "linear"', "Its projections take no settings"),
        (f"[settings.{xdr.contract(3)}]", "a contract that is not listed"),
        ('[settings]\nstake_curve = "linear"', "names no contract"),
    ],
)
def test_mistake_in_fold_settings_is_named(text, said):
    Path("ledgerfold.toml").write_text(text)
    assert said in refusal(fold_settings, {ONE: ["dao"], TWO: ["token"]})


@pytest.mark.parametrize(("text", "hops"), [("true", 1), ("TRUE", 1), ("false", 0), ("0", 0), ("3", 3)])
def test_proxy_trust_is_a_number_of_hops(text, hops):
    assert api_settings(Settings.parse({"TRUST_PROXY": text}), None).trusted_proxies == hops


def test_variables_reach_the_api_in_its_own_units():
    settings = loaded(
        f"HOST=0.0.0.0\nCONTRACT_ID=\nCONTRACT_IDS={ONE}, {TWO}\nDATABASE_URL=postgres://a:b@db:5432/dao\n"
        "NETWORK_PASSPHRASE=Test SDF Network ; September 2015\nDB_POOL_MAX=2\nRATE_LIMIT_WINDOW_MS=1500\n"
        f"HTTP_REQUEST_TIMEOUT_MS=0\nPRIVATE_NOTIFICATIONS=1\nOPERATOR_ADDRESSES={xdr.account(1).lower()}\n"
    )
    assert api_settings(settings, None) == ApiSettings(
        host="0.0.0.0",
        contract_ids=(ONE, TWO),
        pool_size=2,
        rate_limit_window=1.5,
        request_timeout=86_400,
        private_notifications=True,
        operators=(xdr.account(1),),
        archive=ArchiveSettings(secrets=("b",)),
    )
