"""For each DAO, the latest notice on each channel. It is read and encoded once for all of a process's streams.

A new notice replaces the last on its channel. So nothing is queued: a client that is behind gets only the newest.
"""

import time
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from ledgerfold.indexer.coverage import MARKETS, SCORING
from ledgerfold.readmodel.builds import Build
from ledgerfold.readmodel.dao.changes import CHANNELS, last_changes, last_replay
from ledgerfold.readmodel.dao.tables import Change
from ledgerfold.readmodel.deployments import Checkpoint, deployments
from ledgerfold.readmodel.sharing import SharedReading
from ledgerfold.readmodel.state import States
from ledgerfold.schema.database import Database

RISK = "risk"  # a channel that is sent only to those who name it


class Frame(NamedTuple):
    event: str
    data: bytes

    def with_id(self, ledger: int) -> bytes:
        return b"event: %b\nid: %d\ndata: %b\n\n" % (self.event.encode(), ledger, self.data)


def frame(event: Literal["notification", "resync", "heartbeat"], **fields: object) -> Frame:
    return Frame(event, msgspec.json.encode({"type": event, **fields, "timestamp": _now()}))


def _now() -> int:
    return time.time_ns() // 1_000_000


class Notice(NamedTuple):
    number: int  # rises with each notice of a process
    ledger: int  # 0 where it names none
    frame: Frame


class Board:
    def __init__(self) -> None:
        self.notices: dict[str, Notice] = {}
        self.ledger: int | None = None  # the last that is folded whole
        self.build: int | None = None
        self.checkpoint: Checkpoint | None = None
        self.changes: list[Change] = []
        self.replayed_at: datetime | None = None
        self.own_ids_from: int | None = None  # no earlier build can have given a client this ledger as an id

    @property
    def epoch(self) -> int | None:
        return self.checkpoint.basis.epoch if self.checkpoint else None

    def since(self, number: int, channels: Collection[str]) -> list[Notice]:
        return sorted(each for name, each in self.notices.items() if each.number > number and name in channels)

    def certainly_unchanged_since(self, ledger: int) -> bool:
        """A change in that very ledger may have come after the client's last frame, so it counts."""
        if self.own_ids_from is None or self.ledger is None:
            return False
        return self.own_ids_from <= ledger <= self.ledger and all(each.ledger < ledger for each in self.changes)


class Boards:
    def __init__(self, database: Database, states: States, wake: Callable[[], None]) -> None:
        self._database, self._states, self._wake = database, states, wake
        self._boards: dict[str, Board] = {}
        self._default: str | None = None
        self.markets = Board()  # the risk registry's, which belongs to no DAO
        self.posted = 0  # the number of the latest notice
        self.lost_listeners = 0
        self.refresh = SharedReading(self._refresh)

    def of(self, contract: str | None) -> Board:
        """One that is unknown is empty."""
        return self._boards.get(contract or self._default or "") or Board()

    def note_lost_listener(self) -> None:
        self.lost_listeners += 1
        self._wake()

    async def _refresh(self) -> None:
        state = await self._states.fresh()
        contracts, build = [each.contract for each in deployments(state.coverage, "dao")], state.build("dao")
        self._default = next(iter(contracts), None)
        for contract in contracts:
            board = self._boards.setdefault(contract, Board())
            checkpoint = build.checkpoints.get(contract) if build else None
            if build and checkpoint and (build.id, checkpoint) != (board.build, board.checkpoint):
                await self._update(board, contract, build, checkpoint)
            if state.coverage.epoch:  # after a reorg, a ledger's number may stand for another history
                board.own_ids_from = None
        if (scores := state.build(SCORING)) and (checkpoint := scores.checkpoints.get(MARKETS)):
            self._update_markets(scores.id, checkpoint)

    def _update_markets(self, build: int, checkpoint: Checkpoint) -> None:
        board = self.markets
        if (build, checkpoint) != (board.build, board.checkpoint):
            self._post(board, RISK, "observation" if board.build in (None, build) else "reindex")
            board.build, board.checkpoint = build, checkpoint

    async def _update(self, board: Board, contract: str, build: Build, checkpoint: Checkpoint) -> None:
        changes, is_new = await last_changes(self._database, build, contract), build.id != board.build
        replayed_at = await last_replay(self._database, contract) if is_new else board.replayed_at
        if is_new and board.build is not None:
            for channel in CHANNELS:
                self._post(board, channel, "reindex" if replayed_at == board.replayed_at else "replay")
        else:
            for change in changes:
                if change not in board.changes:
                    self._post(board, change.channel, change.symbol, change.ledger)
        board.build, board.checkpoint, board.changes, board.replayed_at = build.id, checkpoint, changes, replayed_at
        board.ledger = checkpoint.span.last_ledger
        if is_new:  # it has passed the build before it, which may have been inside the next ledger too
            board.own_ids_from = max([board.ledger, *(each.ledger for each in changes)]) + 1

    def _post(self, board: Board, channel: str, symbol: str, ledger: int = 0) -> None:
        payload = {"symbol": symbol, **({"ledger": ledger} if ledger else {}), "timestamp": _now()}
        self.posted += 1
        notification = frame("notification", channel=f"{channel}_changed", payload=payload)
        board.notices[channel] = Notice(self.posted, ledger, notification)
        self._wake()
