from uuid import uuid4

import pytest
from structlog.testing import capture_logs

from ledgerfold.api.keys import Scope, find_key
from ledgerfold.indexer.stellar.position import ORIGIN
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.roles.api import api_settings
from ledgerfold.scripts.settings import Settings
from tests.api.archived import ADMIN, ARCHIVE, AUDITOR, KEYS
from tests.api.serving import serving
from tests.dao.signing import ANA, api_copy

READS = [("GET", ARCHIVE + path) for path in ("", "/stats", f"/{uuid4()}", "/no-id/body")]
READS += [("GET", f"/api/v1/events/{ORIGIN}/provenance")]
CHANGES = [("PATCH", f"{ARCHIVE}/{uuid4()}/retention"), ("POST", f"{ARCHIVE}/prune")]


async def statuses(api, headers):
    return [(await api.request(*route, headers=headers)).status_code for route in READS + CHANGES]


async def test_each_route_needs_its_own_scope_before_it_says_anything_else(database, database_url):
    async with serving(database_url, keys=KEYS) as api:
        assert await statuses(api, AUDITOR) == [200, 200, 404, 400, 404, 403, 403]
        assert await statuses(api, ADMIN) == [403, 403, 403, 403, 403, 400, 200]
        assert await statuses(api, {}) == [401] * 7  # so nothing was kept from the answers above
        for wrong in (
            b"Bearer",
            b"Bearer auditor-t0ke",
            b"Bearer auditor-t0kenn",
            b"Basic auditor-t0ken",
            b"Bearer \xe9",
        ):
            assert await statuses(api, {b"authorization": wrong}) == [401] * 7
        answer = await api.get(ARCHIVE, headers={"authorization": "bearer auditor-t0ken"})
        assert (answer.status_code, answer.headers["cache-control"]) == (200, "no-store")
        assert (await api.get(ARCHIVE)).headers["www-authenticate"] == "Bearer"


async def test_with_no_key_configured_nobody_gets_in(api):
    assert await statuses(api, AUDITOR) == await statuses(api, {}) == [401] * 7


async def test_a_key_lifts_the_rate_limit_and_a_wrong_one_does_not(database, database_url):
    async with serving(database_url, keys=KEYS, rate_limit=2, rate_limit_events=1) as api:

        async def thrice(path, headers):
            return [(await api.get(path, headers=headers)).status_code for _ in range(3)]

        assert await thrice("/api/v1/events", AUDITOR) == [200] * 3
        assert await thrice(ARCHIVE, {"authorization": "Bearer wrong"}) == [401, 401, 429]
        assert await thrice("/api/v1/events", {}) == [429] * 3
        assert await thrice("/api/v1/events", ADMIN) == await thrice(ARCHIVE, AUDITOR) == [200] * 3


async def test_a_key_and_a_signature_each_open_only_their_own_routes(database, database_url):
    async with api_copy(database_url, keys=KEYS, operators=(ANA.address,)) as api:
        assert (await ANA.send(api, "GET", "/api/admin/audit-log")).status_code == 200
        assert (await ANA.send(api, "GET", ARCHIVE)).status_code == 401
        assert (await api.get("/api/admin/audit-log", headers=ADMIN)).status_code == 401


async def test_no_answer_or_log_line_repeats_a_key(database, database_url):
    with capture_logs() as lines:
        async with serving(database_url, keys=KEYS) as api:
            sent = [AUDITOR, ADMIN, {"authorization": "Bearer wrong-t0ken"}]
            answers = [await api.request(*route, headers=headers) for route in READS + CHANGES for headers in sent]
    assert sum(line["action"] == "request" for line in lines) == len(answers)
    assert "t0ken" not in repr([lines, KEYS, [(each.text, each.headers) for each in answers]])


def test_the_setting_gives_each_token_its_scopes():
    given = " one=archive:read , dHdv===archive:read+admin:config,three=archive:read,three=admin:config,"
    keys = api_settings(Settings.parse({"API_KEYS": given}), None).keys
    assert [find_key(keys, token).scopes for token in (b"one", b"dHdv==", b"three")] == [
        {Scope.ARCHIVE_READ},
        set(Scope),
        set(Scope),
    ]


@pytest.mark.parametrize(
    "entry",
    ["s3cret", "s3cret=", "=archive:read", "s3cret=archive:raed", "s3cret=archive:read+", "s3 cret=archive:read",
     "s3crét=archive:read", "archive:read=s3cret"],
)  # fmt: skip
def test_a_malformed_setting_is_refused_without_being_shown(entry):
    with pytest.raises(LedgerfoldError, match=r"^API_KEYS is malformed.*token=scope\+scope") as raised:
        Settings.parse({"API_KEYS": f"s3fine=archive:read,{entry}"})
    assert "s3" not in str(raised.value)
