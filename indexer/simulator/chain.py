"""A simulated Stellar network: its closed ledgers, and the one that is open."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from itertools import chain as concatenate
from operator import attrgetter
from os import PathLike
from typing import Any, Self

import msgspec
from stellar_sdk import Network

from ledgerfold.indexer.simulator import recorded, xdr
from ledgerfold.indexer.simulator.events import Events
from ledgerfold.indexer.simulator.headers import PROTOCOL, Headers
from ledgerfold.indexer.simulator.ledger import OpenLedger, Stage, Xdr
from ledgerfold.indexer.simulator.state import State
from ledgerfold.indexer.stellar.position import LAST_LEDGER, Position, position_at
from ledgerfold.schema.errors import LedgerfoldError

TESTNET: str = Network.TESTNET_NETWORK_PASSPHRASE
MAINNET: str = Network.PUBLIC_NETWORK_PASSPHRASE

_NEW_YEAR_2026 = 1_767_225_600
_SECONDS_TO_RESET = 3600
_RECORDED_SPAN = 2**14


class Chain:
    """One thread may change a chain while simulators serve it: a ledger becomes visible all at once."""

    def __init__(
        self,
        first_ledger: int = 1000,
        retention: int = 120_960,
        passphrase: str = TESTNET,
        seed: int = 0,
        started_at: int = _NEW_YEAR_2026,
        protocol: int = PROTOCOL,
    ) -> None:
        if retention < 1:
            raise LedgerfoldError(f"A chain must retain at least 1 ledger, not {retention}.")
        self.retention = retention
        self.passphrase = passphrase
        self.protocol = protocol
        self.lock = threading.RLock()
        self._salt = sha256(b"seed %d" % seed).digest()
        self._begin(first_ledger, started_at)

    @classmethod
    def from_file(cls, path: str | PathLike[str], *, network: str | None = None, passphrase: str | None = None) -> Self:
        """Serve recorded events, one JSON object a line. `network` chooses among their `_network` annotations."""
        return cls._replay(recorded.checked(recorded.read_lines(path), network), network, passphrase)

    @classmethod
    def from_events(
        cls, events: Iterable[Mapping[str, Any]], *, network: str | None = None, passphrase: str | None = None
    ) -> Self:
        placed = ((f"Event {number}", event) for number, event in enumerate(events, 1))
        return cls._replay(recorded.checked(placed, network), network, passphrase)

    @classmethod
    def _replay(cls, records: Iterator[recorded.Recorded], network: str | None, passphrase: str | None) -> Self:
        first = next(records)
        self = cls(first.ledger, LAST_LEDGER, passphrase or (MAINNET if network == "mainnet" else TESTNET))
        self.headers = Headers(first.ledger, first.closed_at, self._salt, _RECORDED_SPAN)
        for record in concatenate([first], records):
            if record.ledger > self.latest:
                self.headers.mark(record.ledger, record.closed_at, self._salt)
                self._advance_to(record.ledger)
            self.closed.append(record.contract, record.event)
        return self

    @property
    def first_ledger(self) -> int:
        return self.headers.first

    @property
    def latest(self) -> int:
        return self._open.sequence - 1

    @property
    def oldest(self) -> int:
        return max(self.first_ledger, self.latest - self.retention + 1)

    @property
    def events(self) -> list[dict[str, Any]]:
        """Every closed event as getEvents returns it, including those that have left retention."""
        with self.lock:
            return [msgspec.json.decode(event) for event in self.closed.rendered]

    def emit(
        self,
        contract: str,
        topics: Sequence[Xdr],
        value: Xdr,
        *,
        same_transaction: bool = False,
        same_operation: bool = False,
        type: str = "contract",
    ) -> Position:
        """Add an event to the open ledger: in a new transaction, the last one's next operation, or its last."""
        return self._open.emit(type, contract, topics, value, same_transaction, same_operation)

    def charge_fee(
        self, contract: str, payer: str, amount: int, *, stage: Stage | str = Stage.BEFORE, successful: bool = True
    ) -> Position:
        """Add a `fee` event; a refund has a negative amount.

        A charge begins a transaction, which the next `emit` joins unless it failed. The later stages belong to the
        last transaction.
        """
        topics = (xdr.symbol("fee"), xdr.address(payer))
        return self._open.charge_fee(contract, topics, xdr.i128(amount), Stage(stage), successful)

    def close(self, ledgers: int = 1, *, at: int | None = None) -> int:
        """Close the open ledger, at the Unix time `at` if given, then `ledgers - 1` empty ones. Returns the tip."""
        with self.lock:
            if not 1 <= ledgers <= LAST_LEDGER - 1 - self.latest:
                raise LedgerfoldError(f"Cannot close {ledgers} ledgers: give 1 to {LAST_LEDGER - 1 - self.latest}.")
            if at is not None:
                self._pin_next_close(at)
            closed_at = datetime.fromtimestamp(self.headers.close_time(self._open.sequence), UTC)
            text = closed_at.strftime("%Y-%m-%dT%H:%M:%SZ")
            for event in sorted(self._open.events, key=attrgetter("id")):
                event.ledger_closed_at = text
                self.closed.append(event.contract_id, event)
            self._advance_to(self.latest + ledgers)
            return self.latest

    def reset(self, first_ledger: int | None = None) -> None:
        """Wipe the network, as testnet is wiped: the same passphrase, but new hashes and later close times."""
        with self.lock:
            self._begin(self.first_ledger if first_ledger is None else first_ledger, self._diverge())

    def fork(self, after: int) -> None:
        """Replace the history: ledgers up to `after` stay, and those closed from now on differ from the old ones."""
        with self.lock:
            if not self.first_ledger <= after <= self.latest:
                raise LedgerfoldError(f"Cannot fork after ledger {after}: give {self.first_ledger} to {self.latest}.")
            resumes_at = self._diverge()
            self.closed.drop_from(position_at(after + 1))
            self.headers.drop_after(after)
            self._advance_to(after)
            self._pin_next_close(resumes_at)

    def _diverge(self) -> int:
        """Take a new salt, so that no hash recurs, and return the time at which the new history starts."""
        self._salt = sha256(self._salt).digest()
        return self.headers.close_time(self._open.sequence) + _SECONDS_TO_RESET

    def _pin_next_close(self, at: int) -> None:
        # Never before the tip, so the times of closed ledgers stay as they were served.
        self.headers.mark(self._open.sequence, max(at, self.headers.close_time(self.latest)), self._salt)

    def _begin(self, first_ledger: int, closed_at: int) -> None:
        if not 1 <= first_ledger < LAST_LEDGER:
            raise LedgerfoldError(f"The first ledger must be from 1 to {LAST_LEDGER - 1}, not {first_ledger}.")
        self.closed = Events()
        self.headers = Headers(first_ledger, closed_at, self._salt, protocol=self.protocol)
        self.state = State(lambda: self.latest)
        self._advance_to(first_ledger)

    def _advance_to(self, latest: int) -> None:
        self._open = OpenLedger(latest + 1, self._salt)
