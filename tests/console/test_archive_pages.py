import re
import time
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from html import unescape
from types import SimpleNamespace
from uuid import uuid4

import pytest
from playwright.async_api import expect

from ledgerfold.api.console import sessions
from ledgerfold.api.keys import Key
from tests.api.archived import ARCHIVE as API
from tests.api.archived import KEYS, NOON, archive
from tests.api.serving import serving
from tests.console.exploring import HOSTILE

PAGE = "/admin/external-source-archive"
READER, ADMIN, KEEPER = "auditor-t0ken", "admin-t0ken==", "keeper-t0ken"
KEEPERS_KEY = Key.parse(f"{KEEPER}=archive:read+admin:config")


@pytest.fixture
async def site(database, database_url):
    async with serving(database_url, keys=(*KEYS, KEEPERS_KEY)) as client:
        await client.until_migrated()
        yield client


async def sign_in(site, key):
    """Returns the session's form token."""
    assert (await site.post("/sign-in", data={"key": key})).status_code == 303
    return re.search(r'name="token" value="(\w+)"', (await site.get("/sign-in")).text)[1]


def asks_for_a_key(response):
    return 'type="password"' in response.text


def listed(response):
    return re.findall(rf'href="{PAGE}/([0-9a-f-]{{36}})"', response.text)


async def audited(database):
    return await database.rows("select admin_address, payload->'retention_days' from ledgerfold.audit_log order by id")


async def test_a_hold_is_placed_and_released_in_a_browser(site, database, page):
    body = f"<html><script>document.title = 'ran'</script>{HOSTILE}"
    id = await archive(database, body.encode(), content_type="text/html", collected_at=datetime.now(UTC))
    visited = []
    page.on("request", lambda request: visited.append(request.url))

    await page.goto(str(site.base_url.join(PAGE)))
    await page.get_by_label("API key").fill(KEEPER)
    await page.get_by_role("button", name="Sign in").click()
    await page.locator(f"a[href$='{id}']").click()
    await expect(page.locator("#body")).to_have_text(body)

    await page.get_by_role("button", name="Place a legal hold").click()
    await expect(page.locator("#retention")).to_contain_text("kept until the hold is released")
    assert await database.rows("select expires_at from ledgerfold.responses") == [(None,)]

    await page.get_by_label("Days to keep").fill("90")
    await page.get_by_role("button", name="Release the hold").click()
    await expect(page.locator("#retention")).to_contain_text("It expires at")
    assert await database.rows("select expires_at - collected_at from ledgerfold.responses") == [(timedelta(90),)]
    assert await audited(database) == [(KEEPERS_KEY.name, None), (KEEPERS_KEY.name, 90)]

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("API key")).to_be_visible()
    assert (await page.context.cookies(), [url for url in visited if KEEPER in url]) == ([], [])


async def test_nothing_is_shown_without_a_key_that_may_read(site, database):
    id = await archive(database, b"evidence", endpoint="evidence")
    paths = [PAGE, f"{PAGE}/{id}", f"{PAGE}/{id}/body"]
    await sign_in(site, READER)
    for path in paths:
        response = await site.get(path)
        assert "evidence<" in response.text or response.text == "evidence"
        assert not asks_for_a_key(response)
        assert response.headers["cache-control"] == "no-store"

    site.cookies.clear()
    for status in (200, 403):
        for path in [*paths, f"{PAGE}/{uuid4()}", f"{PAGE}/malformed"]:
            response = await site.get(path)
            assert (response.status_code, asks_for_a_key(response), "evidence" in response.text) == (
                status,
                True,
                False,
            )
        await sign_in(site, ADMIN)


async def test_the_cookie_is_not_the_key_and_does_not_open_the_api(site):
    response = await site.post("/sign-in", data={"key": KEEPER}, headers={"x-forwarded-proto": "https"})
    value, *attributes = response.headers["set-cookie"].split("; ")
    assert attributes == ["Path=/", "HttpOnly", "SameSite=Strict", "Secure"]
    assert KEEPER not in value
    assert KEEPERS_KEY.digest.hex() not in value
    assert not asks_for_a_key(await site.get(PAGE, headers={"cookie": value}))
    assert (await site.get(API, headers={"cookie": value})).status_code == 401


async def test_a_wrong_key_is_not_repeated(site):
    response = await site.post("/sign-in", data={"key": "near-miss"})
    assert (response.status_code, "near-miss" in response.text, dict(site.cookies)) == (403, False, {})


async def test_a_session_ends_with_its_time_or_its_key_and_cannot_be_extended(site, database_url, monkeypatch):
    await sign_in(site, KEEPER)
    [(name, value)] = site.cookies.items()
    assert asks_for_a_key(await site.get(PAGE, headers={"cookie": f"{name}=9{value}"}))
    async with serving(database_url, keys=KEYS) as rotated:
        assert asks_for_a_key(await rotated.get(PAGE, headers={"cookie": f"{name}={value}"}))
    assert not asks_for_a_key(await site.get(PAGE))
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: time.time() + sessions.SESSION_SECONDS))
    assert asks_for_a_key(await site.get(PAGE))


async def test_signing_out_ends_every_copy_of_that_session_and_no_other(site, database_url):
    await sign_in(site, KEEPER)
    other = dict(site.cookies)
    token = await sign_in(site, KEEPER)
    copied = dict(site.cookies)
    assert (await site.post("/sign-out", data={"token": token})).status_code == 303
    async with serving(database_url, keys=(KEEPERS_KEY,)) as elsewhere:
        for cookies, is_ended in ((copied, True), (other, False)):
            elsewhere.cookies = cookies
            assert asks_for_a_key(await elsewhere.get(PAGE)) is is_ended


async def test_signing_in_leads_only_to_our_own_paths(site):
    async def leads_to(target):
        return (await site.post("/sign-in", data={"key": READER, "next": target})).headers["location"]

    assert await leads_to("/events?symbol=a%20b") == "/events?symbol=a%20b"
    for target in ("//x.invalid", "/\\x.invalid", "/\t/x.invalid", "https://x.invalid", "/a\r\nb: c", "/a\n", ""):
        assert await leads_to(target) == PAGE


async def test_a_change_needs_the_scope_and_the_sessions_own_form(site, database):
    id = await archive(database)

    async def status(action, origin="same-origin", **fields):
        return (await site.post(f"{PAGE}/{id}/{action}", data=fields, headers={"sec-fetch-site": origin})).status_code

    assert await status("hold") == 403
    readers = await sign_in(site, READER)
    assert await status("hold", token=readers) == 403
    token = await sign_in(site, KEEPER)
    assert [await status("hold", token=wrong) for wrong in ("", readers, "é")] == [403] * 3
    assert [await status("hold", origin, token=token) for origin in ("same-site", "cross-site")] == [403] * 2
    assert [await status("release", token=token, days=days) for days in ("", "0", "3651", "x")] == [400] * 4
    assert (await site.post("/sign-out")).status_code == 403
    assert await audited(database) == []
    assert await status("hold", token=token) == 303


async def test_the_days_offered_do_not_expire_a_record_that_was_long_held(site, database):
    id = await archive(database, expires_at=None, collected_at=datetime.now(UTC) - timedelta(100))
    await sign_in(site, KEEPER)
    assert 'name="days" value="131"' in (await site.get(f"{PAGE}/{id}")).text


async def test_records_are_filtered_and_paged(site, database):
    old = await archive(database, subject="CA,CB")
    new = await archive(database, None, source_key="horizon", outcome="timeout", collected_at=NOON + timedelta(1))
    await sign_in(site, READER)
    for query, expected in {
        "sourceKey=&subject=&outcome=&from=&to=": [new, old],
        "sourceKey=horizon": [new],
        "subject=CB": [old],
        "outcome=timeout": [new],
        "from=2020-05-01+13:00": [new],
        "to=2020-05-02": [old],
    }.items():
        assert listed(await site.get(f"{PAGE}?{query}")) == expected, query
    older = re.search(r'href="([^"]+)" rel="next"', (await site.get(f"{PAGE}?limit=1")).text)[1]
    assert listed(await site.get(unescape(older))) == [old]
    refused = await site.get(f"{PAGE}?from=yesterday")
    assert (refused.status_code, "from must be" in refused.text, 'value="yesterday"' in refused.text) == (
        400,
        True,
        True,
    )


async def test_a_large_hostile_body_makes_a_small_page_and_downloads_whole(site, database):
    body = HOSTILE.encode() * 100_000 + b"\xff"
    texts = dict.fromkeys(["endpoint", "subject", "content_type", "error_message", "source_key"], HOSTILE)
    id = await archive(database, body, body_truncated=True, request_params=f'"{HOSTILE * 10_000}"', **texts)
    await sign_in(site, READER)
    html = (await site.get(f"{PAGE}/{id}")).text
    assert len(html) < 100_000
    assert sha256(body).hexdigest() in html
    assert "its end was cut off" in html
    assert "<img src=x" not in html + (await site.get(PAGE)).text
    saved = await site.get(f"{PAGE}/{id}/body")
    assert (saved.content, saved.headers["content-type"]) == (body, "application/octet-stream")
    assert saved.headers["content-disposition"].startswith("attachment")


async def test_without_keys_the_page_says_how_to_set_one(database, database_url):
    async with serving(database_url) as site:
        response = await site.get(PAGE)
    assert (response.status_code, "API_KEYS=" in response.text, asks_for_a_key(response)) == (200, True, False)
