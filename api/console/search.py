"""The one search box. It tells what was pasted, and leads to the page for it."""

import re

from litestar import Response, get

from ledgerfold.api.backend import HttpRequest
from ledgerfold.api.console.events import from_ledger
from ledgerfold.api.console.pages import render, see_other, url
from ledgerfold.api.routes.events import read_events
from ledgerfold.indexer.stellar.addresses import is_address, is_contract
from ledgerfold.indexer.stellar.position import LAST_LEDGER, is_position

_LONGEST = 500  # characters, which is room for an explorer's link
_WRAPPING = " \t\r\n\"'`<>()[],;.\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}"
_ADVICE = "Paste an address, a transaction hash, an event id or a ledger's number, or an explorer's link to one."


class _Unknown(Exception):
    """Its message says what is wrong with the text."""


def _term(pasted: str) -> str:
    """Without its quotes, or the rest of the link that it ends."""
    text = pasted.strip(_WRAPPING)
    return re.split("[?#]", text)[0].rstrip("/").rpartition("/")[2] if "/" in text else text


async def _page_for(request: HttpRequest, term: str) -> str:
    if tx := re.fullmatch("(?:0x)?([0-9a-f]{64})", term.lower()):
        return url("/events", tx=tx[1])
    if re.fullmatch("[GCMBLW][A-Z2-7]{45,75}", address := term.upper()):
        if not is_address(address):
            raise _Unknown("That looks like an address, but its checksum is wrong. A character may be missing.")
        if is_contract(address) and await read_events(request, {"contract": [address], "limit": ["1"]}):
            return url("/events", contract=address)
        return url("/events", address=address)
    event = re.fullmatch(r"([0-9]{10,19})-([0-9]{1,10})(?:\.[0-9]+)?", term)  # a stream's frame adds a count
    if event and is_position(id := f"{event[1]:0>19}-{event[2]:0>10}"):
        return url("/events", id)
    ledger = re.fullmatch(r"(?:ledger)?[\s:#]*([0-9][0-9,_\s]*)", term.lower())
    if ledger and (number := int(re.sub("[^0-9]", "", ledger[1]))) <= LAST_LEDGER:
        return from_ledger(number)
    if "…" in term or "..." in term:
        raise _Unknown("That id is shortened. The button beside one copies it in full.")
    raise _Unknown(_ADVICE)


@get("/search")
async def search(request: HttpRequest) -> Response[str]:
    pasted = request.query_params.get("q", "")
    try:
        page = await _page_for(request, _term(pasted) if len(pasted) <= _LONGEST else "")
    except _Unknown as unknown:
        return render(request, "search.html", advice=str(unknown))
    return see_other(page)


HANDLERS = [search]
