import json
import socket
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest

from ledgerfold.indexer.log import Log
from ledgerfold.indexer.markets import alerts
from ledgerfold.indexer.markets.attempts import Budget
from ledgerfold.indexer.markets.errors import ContractError
from ledgerfold.indexer.markets.observations import Failed, Problem
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.indexer.webhook import Undelivered, post
from ledgerfold.readmodel.rebuild import reindex
from ledgerfold.schema.database import Database
from ledgerfold.schema.tasks import background
from ledgerfold.scripts.watches import PROJECTIONS
from tests.indexing import until
from tests.risk.observing import Script, observer, serving_webhook

NOON = datetime(2026, 8, 20, 12, tzinfo=UTC)
NO = ContractError("no")


@pytest.fixture
async def webhook():
    async with serving_webhook() as webhook:
        yield webhook


@pytest.fixture
def refusing_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def runs(history):
    """Newest first: a dot is an ok run, and a letter a failed one's error."""
    return [
        SimpleNamespace(market="a")
        if mark == "."
        else Failed(
            market="a", run_at=NOON - timedelta(minutes=5 * n), attempts=1, duration_ms=1, error=Problem("", mark)
        )
        for n, mark in enumerate(history)
    ]


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("", None),
        ("xxx.x", None),
        ("xxxx", ("failing", 4, True)),
        ("xxxx.x", ("failing", 4, True)),
        ("xxxxx", None),
        (".xxx.", None),
        ("..xxxx", None),
        (".xxxx", ("recovered", 4, True)),
        ("." + "x" * 18 + ".", ("recovered", 18, True)),
        ("." + "x" * 19, ("recovered", 19, False)),
    ],
)
def test_streak_alerts_as_it_reaches_the_threshold_and_as_it_ends(history, expected):
    alert = alerts.alert_for("A", runs(history), 4)
    assert (alert and (alert.kind, alert.consecutive_failures, alert.exact)) == expected


def test_message_gives_the_streak_to_people_and_to_programs():
    failing, recovered = (alerts.alert_for("A", runs(each), 4) for each in ("yxyz", "." + "x" * 19))

    body = json.loads(alerts.message([failing, recovered]))

    assert body["alerts"][0] == {
        "kind": "failing",
        "protocolId": "a",
        "protocolName": "A",
        "consecutiveFailures": 4,
        "exact": True,
        "firstFailureAt": "2026-08-20T11:45:00.000Z",
        "lastFailureAt": "2026-08-20T12:00:00.000Z",
        "latestError": "y",
        "distinctErrors": ["y", "x", "z"],
    }
    assert body["text"] == body["content"]
    assert body["text"].endswith(
        "- z\n\nA (a) has recovered after 19+ failed runs in a row, over 90 min.\nLatest error: x"
    )


@pytest.mark.parametrize("letter", ["x", "\U0001f525"])
def test_long_text_is_cut_and_pings_nobody_while_the_alerts_stay_whole(letter):
    error = "@everyone <!here> " + letter * 3000

    body = json.loads(alerts.message([alerts.alert_for("A", runs([error]), 1)]))

    assert len(body["text"].encode("utf-16-le")) // 2 in (1999, 2000)
    assert body["text"].endswith("(cut short)")
    assert ("@everyone" in body["text"], "<!here>" in body["text"]) == (False, False)
    assert body["alerts"][0]["latestError"] == error


async def test_alerts_outlast_a_broken_webhook_and_restarts_and_no_rebuild_repeats_them(database, webhook):
    script = Script(a=[NO], b=[NO, NO])

    def restarted():
        return observer(database, script, "ab", webhook=webhook.endpoint, alert_threshold=1)

    webhook.status = 500
    assert [each.protocol_id for each in (await restarted().once()).alerts] == ["a", "b"]
    await restarted().once()
    async with background(restarted().run()):
        await until(lambda: webhook.refused > 2)
        webhook.status = 204
        await until(lambda: len(webhook.bodies) == 2)
        await database.rows("select pg_advisory_xact_lock('ledgerfold.alerts'::regclass::bigint)")  # it has committed
    await reindex(Log(database), PROJECTIONS["risk"])
    await restarted().once()

    assert webhook.posts == [[("a", "failing"), ("b", "failing")], [("a", "recovered")], [("b", "recovered")]]


async def test_no_alert_is_kept_while_there_is_no_webhook(database):
    report = await observer(database, Script(a=[NO]), alert_threshold=1).once()

    assert (report.alerts, await database.rows("select from ledgerfold.alerts")) == ([], [])


async def test_run_that_cannot_be_stored_stops_nothing_and_raises_an_alert_until_one_can(database, webhook):
    await database.rows("alter table ledgerfold.observations add constraint full_disk check (market <> 'a')")
    async with background(
        observer(database, Script(), "ab", webhook=webhook.endpoint, interval=0.01, budget=Budget(5)).run()
    ):
        await until(lambda: webhook.bodies)
        assert await database.rows("select distinct market from ledgerfold.observations") == [("b",)]
        await database.rows("alter table ledgerfold.observations drop constraint full_disk")
        await until(lambda: len(webhook.bodies) == 2)

    assert webhook.posts == [[("_registry", "failing")], [("_registry", "recovered")]]
    assert "The run of a could not be stored" in webhook.bodies[0]["text"]


async def test_absent_database_raises_an_alert(webhook, refusing_port):
    async with Database(f"host=127.0.0.1 port={refusing_port}", timeout=0.05) as database:
        settings = {"webhook": webhook.endpoint, "interval": 0.01, "budget": Budget(cycle=0.01)}
        with pytest.raises(psycopg.OperationalError):
            await observer(database, Script(), **settings).once()
        async with background(observer(database, Script(), **settings).run()):
            await until(lambda: len(webhook.bodies) == 2)

    assert webhook.posts == [[("_registry", "failing")]] * 2
    assert all("the database failed" in body["text"] for body in webhook.bodies)


async def test_failed_delivery_says_why_and_never_where(webhook, refusing_port):
    async def refusal(url, patience=30):
        with pytest.raises(Undelivered) as raised:
            await post(Endpoint(url), b"{}", patience)
        return str(raised.value)

    webhook.status = 302
    assert await refusal(webhook.url) == "The webhook answered HTTP 302."
    assert await refusal(f"http://127.0.0.1:{refusing_port}/key") == (
        "The webhook could not be reached (ClientConnectorError)."
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/key"
        assert await refusal(url, 0.02) == "The webhook did not answer within 0.02 s."
