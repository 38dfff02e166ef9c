"""Folds a family from the log: has its new children polled, and says what it waits for."""

from collections.abc import Collection

from ledgerfold.indexer.coverage import Coverage, Span, Watch
from ledgerfold.indexer.log import Log
from ledgerfold.indexer.stellar.events import RawEvent
from ledgerfold.indexer.stellar.position import ORIGIN, Position, ledger_of
from ledgerfold.readmodel.family import Announcement, Family, Folded


class _Logged:
    def __init__(self, log: Log, coverage: Coverage) -> None:
        self._log, self._coverage = log, coverage

    def scanned(self, contract: str) -> Span | None:
        return self._coverage.of(contract)

    async def read(self, contracts: Collection[str], span: Span) -> tuple[list[RawEvent], Position]:
        return await self._log.read_many(contracts, span)


class Factory:
    def __init__(self, log: Log, family: Family) -> None:
        self._log, self._family = log, family
        self.awaited: Announcement | None = None  # the fold stands just before it

    def horizon(self, coverage: Coverage, at: Position) -> Position:
        """How far a fold that stands here can go."""
        ends = [span.through if (span := coverage.of(each)) else at for each in self._family.members]
        return min([*ends, self.awaited.reach(coverage.of(self.awaited.child))] if self.awaited else ends)

    async def fold(self, span: Span, coverage: Coverage, settings: object) -> Folded:
        source = _Logged(self._log, coverage)
        folded = await self._family.apply(*await source.read(self._family.members, span), source, settings)
        # One that was seen ahead may have been a wrong guess, so only a fold that cannot take a step waits.
        in_the_way = (each for each in folded.announced if each.reach(coverage.of(each.child)) == span.after)
        self.awaited = next(in_the_way, None) if folded.through == span.after else None
        return folded

    async def adopt(self, watch: Watch, folded: Folded, coverage: Coverage) -> None:
        """Those that were seen together start together: they share streams, and none can prove to be needed sooner."""

        def is_adopted(announcement: Announcement) -> bool:
            child = coverage.watches.get(announcement.child)
            return bool(child and watch.id in child.parents and (child.start_after or ORIGIN) <= announcement.start)

        if new := [each for each in folded.announced if not is_adopted(each)]:
            start = min([new[0].start, *(each.start for each in folded.announced if each.at > folded.through)])
            await self._log.adopt(watch, [each.child for each in new], start, coverage.epoch)

    def obstacle(self, coverage: Coverage) -> str | None:
        """What holds the fold up that polling will not remove."""
        if awaited := self.awaited:
            ledger, scanned = ledger_of(awaited.at), coverage.of(awaited.child)
            adopted = awaited.child in coverage.watches and coverage.watches[awaited.child].parents
            if adopted and scanned and scanned.after > awaited.start:
                return (
                    f"The child {awaited.child} was announced in ledger {ledger}, and is scanned only from ledger "
                    f"{scanned.first_ledger}. Fetch the rest with `ledgerfold backfill --watch {awaited.child} "
                    f"--from {ledger} --to {scanned.first_ledger - 1}`."
                )
        for child in coverage.watches.values():
            needed = child.contract in self._family.members or (awaited and awaited.child == child.contract)
            if needed and child.parents and (gap := child.gap):
                return (
                    f"The child {child.contract} lacks ledgers {gap.first_ledger}-{gap.last_ledger}. "
                    "Fetch them with `ledgerfold backfill`, or go on without them with `ledgerfold gap accept`."
                )
        return None

    def unscanned(self) -> str | None:
        if not self.awaited:
            return None
        return (
            f"The child {self.awaited.child}, announced in ledger {ledger_of(self.awaited.at)}, is not scanned yet. "
            "Start a worker that watches its factory, and try again."
        )
