"""Checks a DAO's rows against the contract's own storage.

A node answers only for its latest ledger, and the rows stand at their checkpoint. So an entry is compared only if it
is known to have been the same at that checkpoint. For the others, the fold is given time to reach the node.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

from psycopg.sql import SQL, Identifier

from ledgerfold.indexer.audit.verdicts import Verdict
from ledgerfold.indexer.coverage import Span, read_coverage
from ledgerfold.indexer.stellar.entries import Entry, instance_key, read_entries, storage_key
from ledgerfold.indexer.stellar.position import ledger_of
from ledgerfold.indexer.stellar.rpc import Rpc, RpcError
from ledgerfold.readmodel.builds import Build, live_build, names
from ledgerfold.readmodel.dao import claims, dao, tables
from ledgerfold.readmodel.dao.claims import EXISTS, INSTANCE, Claim, Folded, Instance, StorageKey, Value
from ledgerfold.readmodel.deployments import Checkpoint
from ledgerfold.readmodel.tables import Row
from ledgerfold.readmodel.verifying import name_row, show
from ledgerfold.schema.database import Database
from ledgerfold.schema.snapshots import snapshot

S = TypeVar("S", str, int)

PATIENCE = 10.0  # seconds for a worker to reach the node's ledger, which is two ledgers' time
_ATTEMPTS = 5
_SUBJECTS_A_BATCH = 200

_SMALL: Sequence[type[Row]] = (tables.State, tables.YieldPool, tables.Admin)
_BY_ADDRESS = (tables.Member, tables.Name, tables.YieldSnapshot)
_BY_NUMBER = (tables.LoanProposal, tables.TreasuryProposal, tables.Loan)
_OF_CONTRACT = SQL("deployment = (select id from ledgerfold.contracts where address = %(contract)s)")

_ARCHIVED = "archived"
_MOVED = "not known at the folded ledger (verify beside a worker that has caught up)"
_INEXACT = "different in a value that events cannot give, and that the row marks as not exact"
_PARTIAL = "different where the log lacks part of the contract's history"
_UNEXPECTED = "not laid out as this contract is known to store them"


class _Differs(Exception):
    pass


class _Unverifiable(Exception):
    pass


async def check_storage(database: Database, rpc: Rpc, contract: str, *, patience: float = PATIENCE) -> Verdict:
    subject, audit = f"storage of {contract}", _Audit(database, rpc, contract, patience)
    try:
        await audit.run()
    except _Differs as difference:
        return Verdict(subject, "differs", str(difference))
    except (_Unverifiable, RpcError) as obstacle:
        return Verdict(subject, "unverifiable", str(obstacle))
    doubts = [f"{count:,} {why}, such as {_name(audit.examples[why])}." for why, count in audit.doubts.items()]
    detail = " ".join([f"{audit.agreed:,} keys of the contract's storage agree with the rows.", *doubts])
    return Verdict(subject, "unverifiable" if doubts else "passed", detail)


class _Audit:
    def __init__(self, database: Database, rpc: Rpc, contract: str, patience: float) -> None:
        self._database, self._rpc, self._contract, self._patience = database, rpc, contract, patience
        self.agreed = 0
        self.doubts: Counter[str] = Counter()
        self.examples: dict[str, StorageKey] = {}

    async def run(self) -> None:
        """The subjects are those that either side knows, so that a missing row is found as an extra one is."""
        if (network := await self._rpc.passphrase()) != (await read_coverage(self._database)).passphrase:
            raise _Unverifiable(f"The RPC serves {show(network)}, and the log is not of it. Check SOROBAN_RPC_URL.")
        [entry] = (await read_entries(self._rpc, [instance_key(self._contract)])).values()
        if entry.xdr is None:
            raise _Unverifiable("The RPC holds no such contract. Its network may have been reset.")
        instance = claims.storage_of(entry.value())
        count = max(instance.get((counter,), 0) for counter in ("NextProposalId", "NextTreasuryId"))
        await self._check_each(claims.about_member, instance, instance.get(("Members",), []), _BY_ADDRESS)
        await self._check_each(claims.about_number, instance, range(count), _BY_NUMBER)
        await self._settle(list(claims.about_dao(instance)), (), [])

    async def _check_each(
        self,
        about: Callable[[Instance, S], Iterable[Claim]],
        instance: Instance,
        stored: Iterable[S],
        row_types: Sequence[type[Row]],
    ) -> None:
        live, _ = await self._live(self._database)
        known = set(stored)
        for table in (each.__table__ for each in row_types):
            query = SQL("select {} from {} where {}").format(
                Identifier(table.key[0]), live.name_of(table), _OF_CONTRACT
            )
            known.update(subject for (subject,) in await self._database.rows(query, {"contract": self._contract}))
        subjects = sorted(known)
        for start in range(0, len(subjects), _SUBJECTS_A_BATCH):
            batch = subjects[start : start + _SUBJECTS_A_BATCH]
            await self._settle([claim for subject in batch for claim in about(instance, subject)], row_types, batch)

    async def _settle(self, batch: list[Claim], row_types: Sequence[type[Row]], subjects: Sequence[object]) -> None:
        """Each reading of the node is set against the rows as they are, and again once the fold has reached it."""
        pending = [(claim, self._ledger_key(claim.key)) for claim in batch]
        for _ in range(_ATTEMPTS):
            entries = await read_entries(self._rpc, [key for _, key in pending if key])
            latest = max((entry.read_at for entry in entries.values()), default=0)
            for waits in (False, True):
                if waits:
                    await self._wait_for_fold(latest)
                rows, checkpoint = await self._read_rows(row_types, subjects)
                never = Entry(ledger_of(checkpoint.span.through))  # what cannot even be a key was never stored
                pending = [
                    (claim, key)
                    for claim, key in pending
                    if not self._judge(claim, entries[key] if key else never, rows, checkpoint)
                ]
                if not pending:
                    return
            if not self._patience:
                break
        for claim, _ in pending:
            self._doubt(claim, _MOVED)

    def _judge(self, claim: Claim, entry: Entry, rows: Folded, checkpoint: Checkpoint) -> bool:
        """Counts the claim as agreed or in doubt, or raises. False if the entry must be read again."""
        if entry.archived:
            self._doubt(claim, _ARCHIVED)
            return True
        if not _held_at(checkpoint.span, claim, entry):
            return False
        try:
            unequal = [value for value in claim.compare(rows, entry.value()) if value.ours != value.stored]
        except (LookupError, TypeError):
            self._doubt(claim, _UNEXPECTED)
            return True
        if not unequal:
            self.agreed += 1
        elif checkpoint.skipped or not rows.state.saw_init:
            self._doubt(claim, _PARTIAL)
        elif wrong := next((value for value in unequal if value.exact), None):
            raise _Differs(_describe(self._contract, claim, wrong, checkpoint.span.last_ledger))
        else:
            self._doubt(claim, _INEXACT)
        return True

    def _doubt(self, claim: Claim, why: str) -> None:
        self.doubts[why] += 1
        self.examples.setdefault(why, claim.key)

    async def _wait_for_fold(self, ledger: int) -> None:
        try:
            async with asyncio.timeout(self._patience):
                while (await self._live(self._database))[1].span.last_ledger < ledger:  # noqa: ASYNC110 - another process
                    await asyncio.sleep(0.02)
        except TimeoutError:
            self._patience = 0  # no worker is keeping up, so later batches need not wait for one

    async def _live(self, database: Database) -> tuple[Build, Checkpoint]:
        live = await live_build(database, dao.name)
        if not live or self._contract not in live.checkpoints:
            raise _Unverifiable("It has not been folded yet. Run a worker, or `ledgerfold reindex`.")
        if live.tables != dao.tables:
            raise _Unverifiable("Other code built its tables. Verify with that code, or run `ledgerfold reindex dao`.")
        return live, live.checkpoints[self._contract]

    async def _read_rows(self, row_types: Sequence[type[Row]], subjects: Sequence[object]) -> tuple[Folded, Checkpoint]:
        rows = Folded()
        async with snapshot(self._database) as instant:
            live, checkpoint = await self._live(instant)
            for row_type in [*_SMALL, *row_types]:
                table, columns = row_type.__table__, names(row_type.__struct_fields__)
                query = SQL("select {} from {} where {}").format(columns, live.name_of(table), _OF_CONTRACT)
                if row_type in row_types:
                    query += SQL(" and {} = any(%(subjects)s)").format(Identifier(table.key[0]))
                found = await instant.rows(query, {"contract": self._contract, "subjects": subjects})
                rows[row_type] = {attrgetter(*table.key)(row): row for row in map(row_type.from_values, found)}
        return rows, checkpoint

    def _ledger_key(self, key: StorageKey) -> str | None:
        """None if a row's key is no address or u32."""
        from stellar_sdk import scval

        if key == INSTANCE:
            return instance_key(self._contract)
        with suppress(ValueError):
            arguments = (scval.to_uint32(each) if isinstance(each, int) else scval.to_address(each) for each in key[1:])
            return storage_key(self._contract, scval.to_vec([scval.to_symbol(str(key[0])), *arguments]))
        return None


def _held_at(folded: Span, claim: Claim, entry: Entry) -> bool:
    """Whether the entry was the same at the checkpoint, which may lie inside a ledger, as when it was read."""
    if entry.read_at < ledger_of(folded.through):
        return False
    if entry.modified_at is not None:
        return entry.modified_at <= folded.last_ledger
    return not claim.removable or entry.read_at == folded.last_ledger


def _name(key: StorageKey) -> str:
    return show(key) if key else "the instance"


def _describe(contract: str, claim: Claim, value: Value, ledger: int) -> str:
    table = value.row_type.__table__
    parts: tuple[Any, ...] = value.key if isinstance(value.key, tuple) else (value.key,)
    row = name_row(dao.name, table.name, contract, dict(zip(table.key, parts, strict=True)))
    if value.column != EXISTS:
        how = f"{value.column} is {show(value.ours)}, and the contract's storage gives {show(value.stored)}"
    else:
        how = (
            "it is extra: the contract stores no such thing" if value.ours else "it is missing, and the contract has it"
        )
    return f"{row}: {how} ({_name(claim.key)} at ledger {ledger})."
