"""The change stream. It says that something changed, never what."""

import re
from collections.abc import AsyncGenerator, Collection

from litestar import get
from litestar.types import ASGIApp

from ledgerfold.api.asgi import header
from ledgerfold.api.backend import Backend, HttpRequest, backend_of
from ledgerfold.api.boards import Frame, frame
from ledgerfold.api.dao.scope import CONTRACT
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import Parameter, query_of
from ledgerfold.readmodel.dao.changes import CHANNELS


def _channels(text: str) -> Collection[str]:
    names = {name.strip() for name in text.split(",")} - {""}
    if not names <= set(CHANNELS):
        raise ValueError
    return names


_CHANNELS = Parameter("channels", f"a comma list of {', '.join(CHANNELS)}", _channels, {"type": "string"})
_LAST_EVENT_ID = Parameter("Last-Event-ID", "the id of a frame", str, {"type": "string"}, place="header")


@get("/api/stream")
async def stream(request: HttpRequest) -> ASGIApp:
    backend, query = backend_of(request), query_of(request.scope)
    contract, channels = CONTRACT.read(query), _CHANNELS.read(query) or CHANNELS
    last_seen = header(request.scope["headers"], b"last-event-id")
    await backend.boards.refresh()
    return backend.streams.response(_frames(backend, contract, channels, last_seen))


async def _frames(
    backend: Backend, contract: str | None, channels: Collection[str], last_seen: bytes | None
) -> AsyncGenerator[bytes, None]:
    streams, boards = backend.streams, backend.boards
    board, seen, beats, lost = boards.of(contract), boards.posted, streams.beats, boards.lost_listeners
    ledger, epoch = board.ledger or 0, board.epoch

    def sent(each: Frame) -> bytes:
        streams.frames_sent[each.event] += 1
        return each.with_id(ledger)

    def resync(*, missed: bool) -> bytes:
        return sent(frame("resync", payload={"missed": missed, "lastKnownLedger": board.ledger or 0}))

    if last_seen is not None and board.ledger is not None:
        is_ledger = re.fullmatch(b"[0-9]{1,10}", last_seen)
        yield resync(missed=not (is_ledger and board.certainly_unchanged_since(int(last_seen))))
    yield sent(frame("notification", payload={"message": "Connected to stream"}))
    while True:
        changed, board = streams.upcoming(), boards.of(contract)
        if epoch != board.epoch:  # the tables now hold another history, whose ledgers may be lower
            before, epoch = epoch, board.epoch
            if before is not None:
                ledger = board.ledger or 0
                yield resync(missed=True)
        elif lost != boards.lost_listeners:
            lost = boards.lost_listeners
            yield resync(missed=True)
        elif seen != boards.posted:
            notices, seen, chunk = board.since(seen, channels), boards.posted, b""
            for notice in notices:
                ledger = max(ledger, notice.ledger)
                chunk += sent(notice.frame)
            if chunk:
                yield chunk
        elif beats != streams.beats:
            beats = streams.beats
            yield sent(frame("heartbeat"))
        else:
            await changed.wait()


HANDLERS = [stream]
OPERATIONS = [
    Operation(
        "/api/stream",
        "A signal each time that a DAO's data has changed",
        str,
        (CONTRACT, _CHANNELS, _LAST_EVENT_ID),
        tag="dao",
        media_type="text/event-stream",
    )
]
