import os
from pathlib import Path

import pytest

from ledgerfold.api.keys import Key
from ledgerfold.indexer.markets.attempts import Budget
from ledgerfold.indexer.simulator import xdr
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.registry import registry_of
from ledgerfold.scripts.roles.api import api_settings
from ledgerfold.scripts.settings import Settings, load_settings

ON = {"RISK_RPC_URL": "http://127.0.0.1:1/rpc-secret", "RISK_HORIZON_URL": "http://127.0.0.1:2"}


@pytest.fixture(autouse=True)
def empty_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})


def entry(market, adapter="KineticAdapter", contract=None):
    contract = contract or xdr.contract(1)
    return f'[[markets]]\nid = "{market}"\nname = "N"\nadapter = "{adapter}"\ncontractId = "{contract}"\n'


def test_registry_is_off_until_it_has_its_servers():
    assert registry_of(Settings()) is None
    registry = registry_of(Settings.parse(ON))
    assert (len(registry.targets), registry.interval, registry.budget, registry.webhook) == (4, 300, Budget(), None)


def test_stenions_names_work_and_ours_win_within_a_source():
    Path(".env").write_text("RISK_RETRY_ATTEMPTS=5\nSTENION_ALERT_THRESHOLD=6\nRISK_ALERT_THRESHOLD=7\n")
    os.environ.update({name.replace("RISK", "STENION"): url for name, url in ON.items()})
    os.environ.update(STENION_RETRY_ATTEMPTS="2", CRON_SECRET="sesame", STENION_RATE_LIMIT_DISABLED="true")

    settings = load_settings()

    registry, serving = registry_of(settings), api_settings(settings, None).registry
    assert (registry.rpc.url, registry.budget.attempts, registry.alert_threshold) == (ON["RISK_RPC_URL"], 2, 7)
    assert (serving.cron_key, serving.rate_limited) == (Key.of("sesame"), False)


def test_bad_settings_are_reported_together_under_the_names_given():
    given = {"STENION_INTERVAL_MS": "5m", "RISK_METHODOLOGY": "3", "RISK_ALERT_WEBHOOK_URL": "hunter2"}
    with pytest.raises(LedgerfoldError) as raised:
        Settings.parse(given | {"CRON_SECRET": "hunter2 x", "RISK_RPC_URL": ON["RISK_RPC_URL"]})

    assert {line.split()[0] for line in str(raised.value).splitlines()} == {*given, "CRON_SECRET", "RISK_HORIZON_URL"}
    assert "hunter2" not in str(raised.value)


def test_log_shows_neither_the_webhook_nor_a_key():
    settings = Settings.parse(ON | {"RISK_ALERT_WEBHOOK_URL": "http://127.0.0.1:3/hook"})
    assert settings.redact("http://127.0.0.1:3/hook rpc-secret") == "[redacted] [redacted]"


def test_entries_add_markets_or_replace_one_and_the_budget_grows_to_fit():
    Path("ledgerfold.toml").write_text(entry("fifth") + entry("blend"))

    registry = registry_of(Settings.parse(ON))

    assert [each.id for each in registry.targets] == ["blend", "yieldblox", "etherfuse", "kinetic", "fifth"]
    assert (registry.targets[0].name, registry.budget.cycle) == ("N", 52)
    assert registry_of(Settings.parse(ON | {"RISK_CYCLE_BUDGET_MS": "1000"})).budget.cycle == 1


def test_bad_entries_are_reported_together():
    Path("ledgerfold.toml").write_text(entry("a", adapter="Aave") + entry("b", contract="C1") + entry("c") + entry("c"))

    with pytest.raises(LedgerfoldError, match=r"Entry 1 .*adapter.*\nEntry 2 .*contractId.*\nEntry 4 .*repeats"):
        registry_of(Settings.parse(ON))
