"""Reading the pages of events and rows without a browser."""

import re
from html import unescape

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import Data, Event, Json, Projection, Row, Rows, event, table

HOSTILE = "<img src=x onerror=alert(1)>"


@event("noted", data=Data.VEC)
class Noted(Event):
    name: str
    document: str


@table("notes", key="name")
class Note(Row):
    name: str
    document: Json


notebook = Projection("notebook", version=1)


@notebook.on
def noted(event: Noted, notes: Rows[Note]) -> None:
    notes.add(Note(event.name, event.document))


def note(chain, contract, name, document="null"):
    return chain.emit(contract, [xdr.symbol("noted")], xdr.vec(xdr.string(name), xdr.string(document)))


async def fold(indexer, wanted):
    indexer.chain.close()
    await indexer.watch(wanted)
    await indexer.catch_up()


async def html(api, url, status=200):
    response = await api.get(url, follow_redirects=True)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    return response.text


def event_ids(page):
    return re.findall('data-event="(.*?)"', page)


def links(page, label):
    return [unescape(href) for href in re.findall(rf'<a [^>]*?href="([^"]*)"[^>]*>{label}', page)]


def api_url(page):
    [url] = links(page, "/api/v1/")
    return url
