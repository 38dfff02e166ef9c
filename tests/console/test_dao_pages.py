import json
import re
from html import unescape

from playwright.async_api import expect

from ledgerfold.api.console.dao import LOANS
from ledgerfold.indexer.simulator import xdr
from ledgerfold.indexer.simulator.xdr import u32
from tests.console.exploring import HOSTILE
from tests.dao.reading import ANA, BO, CY, DAO, OTHER_DAO, OTHER_TOKEN, dao  # noqa: F401

# ruff: noqa: F811


async def html_of(dao, path):
    response = await dao.api.get(path)
    assert response.status_code == 200, response.text
    return response.text


def words(html):
    return " ".join(unescape(re.sub("<[^>]+>", " ", html)).split())


def final_totals(html):
    chart = json.loads(unescape(re.search('data-chart="([^"]+)"', html)[1]))
    return {series["label"]: series["values"][-1] for series in chart["series"]}


async def test_the_overview_has_totals_a_chart_and_tallies(dao):
    dao.found(ANA, BO, CY)
    dao.lend(0, ANA, 1000, 1100)
    dao.lend(1, BO, 500, 550)
    dao.emit("loan_dflt", u32(1), BO, 0)
    dao.lend(2, BO, 70, 77, asset=OTHER_TOKEN)
    dao.emit("loan_req", u32(3), CY, 4321, 5000)
    dao.emit("loan_vote", u32(3), ANA, True)
    await dao.fold()

    html, stats = await html_of(dao, "/dao"), await dao.json("/api/stats")
    assert final_totals(html) == {"Lent": 1500, "Repaid": 0, "Defaulted": int(stats["valueDefaulted"])}
    assert "Lent 1,500" in words(html)
    assert "not whole" not in html
    assert re.search(r"Request 3 1 0 1 4,321 \S+ voting", words(html))
    assert final_totals(await html_of(dao, f"/dao?asset={OTHER_TOKEN}"))["Lent"] == 70


async def test_what_may_be_inexact_is_marked(dao):
    dao.emit("joined", ANA, 1000)
    dao.lend(0, due=2_000_000_000)
    dao.emit("loan_req", u32(1), CY, 4321, 5000)
    await dao.fold()
    overview, loan = [words(await html_of(dao, path)) for path in ("/dao", "/dao/loans/0")]
    assert "History is not whole" in overview
    assert "Request 1 ≈ 0" in overview
    assert "Total to repay ≈ 110" in loan
    assert "The total is the quote" in loan


async def test_loans_are_paged_and_each_has_its_timeline(dao):
    dao.found(ANA, BO)
    events, *_ = [dao.lend(number) for number in range(LOANS + 1)]
    await dao.fold()
    older = re.search(r'href="([^"]+)" rel="next"', await html_of(dao, "/dao"))[1]
    assert re.findall(r'href="/dao/loans/(\d+)', await html_of(dao, unescape(older))) == ["0"]
    assert re.findall(r'href="/events/([\d-]+)"', await html_of(dao, "/dao/loans/0")) == events
    assert [await dao.status(f"/dao/loans/{id}") for id in (99, "x")] == [404, 400]


async def test_one_of_several_daos_is_chosen(dao):
    dao.found(ANA)
    dao.found(BO, contract=OTHER_DAO)
    await dao.fold(DAO, OTHER_DAO)
    first, second = await html_of(dao, "/dao"), await html_of(dao, f"/dao?contract={OTHER_DAO}")
    assert f'href="/dao?contract={OTHER_DAO}"' in first
    assert [(ANA in html, BO in html) for html in (first, second)] == [(True, False), (False, True)]
    assert await dao.status("/dao?contract=unknown") == 404


async def test_without_a_dao_the_pages_say_how_to_index_one(dao):
    for path in ("/dao", "/dao/loans/0"):
        assert "--watch" in await html_of(dao, path)


async def test_a_hostile_name_stays_text_when_it_arrives_live(dao, page):
    dao.found(ANA, BO)
    dao.lend(0)
    await dao.fold()
    await page.goto(str(dao.api.base_url.join("/dao")))
    dao.emit("name_reg", xdr.string(HOSTILE), ANA)
    await dao.fold()
    await expect(page.locator(".member")).to_have_text([HOSTILE] * 2, timeout=30_000)
    assert await page.locator("main img").count() == 0
    html = await html_of(dao, "/dao/loans/0")
    assert HOSTILE in words(html)
    assert HOSTILE not in html
