"""The change stream. It says that something changed, never what."""

import re
from collections.abc import Sequence

from litestar import get
from litestar.types import ASGIApp
from msgspec import Struct
from msgspec.structs import replace

from ledgerfold.api.asgi import header
from ledgerfold.api.audiences import Step
from ledgerfold.api.backend import Backend, HttpRequest, backend_of
from ledgerfold.api.boards import RISK, Board, Frame, frame
from ledgerfold.api.dao.scope import CONTRACT
from ledgerfold.api.openapi import Operation
from ledgerfold.api.parameters import Parameter, query_of
from ledgerfold.readmodel.dao.changes import CHANNELS


def _channels(text: str) -> frozenset[str]:
    names = frozenset(name.strip() for name in text.split(",")) - {""}
    if not names <= {*CHANNELS, RISK}:
        raise ValueError
    return names


_CHANNELS = Parameter("channels", f"a comma list of {', '.join([*CHANNELS, RISK])}", _channels, {"type": "string"})
_LAST_EVENT_ID = Parameter("Last-Event-ID", "the id of a frame", str, {"type": "string"}, place="header")


@get("/api/stream")
async def stream(request: HttpRequest) -> ASGIApp:
    backend, query = backend_of(request), query_of(request.scope)
    contract, channels = CONTRACT.read(query), _CHANNELS.read(query) or frozenset(CHANNELS)
    last_seen = header(request.scope["headers"], b"last-event-id")
    await backend.boards.refresh()
    boards, board = backend.boards, backend.boards.of(contract)
    opening = [frame("notification", payload={"message": "Connected to stream"})]
    if last_seen is not None and RISK in channels:  # an id is a DAO's ledger, which says nothing of the markets
        opening.insert(0, _resync(board))
    elif last_seen is not None and board.ledger is not None:
        is_ledger = re.fullmatch(b"[0-9]{1,10}", last_seen)
        opening.insert(0, _resync(board, missed=not (is_ledger and board.certainly_unchanged_since(int(last_seen)))))
    heard = (board.ledger or 0, board.epoch, boards.posted, boards.lost_listeners, backend.streams.beats)
    return backend.streams.response(_Place(backend, contract, channels, *heard).reached_by(opening))


class _Place(Struct, frozen=True):
    backend: Backend
    contract: str | None
    channels: frozenset[str]
    ledger: int  # the id of its last frame
    epoch: int | None
    seen: int  # the number of the last notice
    lost_listeners: int
    beats: int

    async def step(self) -> Step:
        streams, boards = self.backend.streams, self.backend.boards
        while True:
            changed, board = streams.upcoming(), boards.of(self.contract)
            if self.epoch != board.epoch:
                if self.epoch is None:
                    return Step(b"", replace(self, epoch=board.epoch))
                # The tables now hold another history, whose ledgers may be lower.
                return replace(self, epoch=board.epoch, ledger=board.ledger or 0).reached_by([_resync(board)])
            if self.lost_listeners != boards.lost_listeners:
                return replace(self, lost_listeners=boards.lost_listeners).reached_by([_resync(board)])
            if self.seen != boards.posted:
                notices = board.since(self.seen, self.channels) + boards.markets.since(self.seen, self.channels)
                ledger, frames = self.ledger, b""
                for notice in notices:
                    ledger = max(ledger, notice.ledger)
                    frames += notice.frame.with_id(ledger)
                return Step(frames, replace(self, seen=boards.posted, ledger=ledger), ["notification"] * len(notices))
            if self.beats != streams.beats:
                return replace(self, beats=streams.beats).reached_by([frame("heartbeat")])
            await changed.wait()

    def reached_by(self, frames: Sequence[Frame]) -> Step:
        return Step(b"".join(each.with_id(self.ledger) for each in frames), self, [each.event for each in frames])


def _resync(board: Board, *, missed: bool = True) -> Frame:
    return frame("resync", payload={"missed": missed, "lastKnownLedger": board.ledger or 0})


HANDLERS = [stream]
OPERATIONS = [
    Operation(
        "/api/stream",
        "A signal each time that a DAO's data, or the risk registry's, has changed",
        str,
        (CONTRACT, _CHANNELS, _LAST_EVENT_ID),
        tag="dao",
        media_type="text/event-stream",
    )
]
