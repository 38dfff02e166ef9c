"""Short numbers for contract ids. A number stands in every row and index entry, and never changes."""

from collections.abc import Collection

from ledgerfold.schema.database import Database

_MOST_REMEMBERED = 100_000


class Contracts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._numbers: dict[str, int] = {}
        self._ids: dict[int, str] = {}

    async def register(self, ids: Collection[str]) -> dict[str, int]:
        """Commits by itself and to disk, so that no rollback or crash takes back a number that is remembered."""
        numbers = await self.numbers(ids)
        if len(numbers) == len(ids):
            return numbers
        await self._database.rows(
            """insert into ledgerfold.contracts (address) select unnest(%s::text[])
               from replace(current_setting('synchronous_commit'), 'off', 'local') durably,
                   set_config('synchronous_commit', durably, true)
               on conflict do nothing""",
            [sorted(set(ids) - numbers.keys())],
        )
        return await self.numbers(ids)

    async def numbers(self, ids: Collection[str]) -> dict[str, int]:
        """Leaves out a contract that was never logged or watched."""
        known = {each: self._numbers[each] for each in ids if each in self._numbers}
        return known | await self._look_up(ids=[each for each in ids if each not in known], numbers=[])

    async def ids(self, numbers: Collection[int]) -> dict[int, str]:
        known = {each: self._ids[each] for each in numbers if each in self._ids}
        found = await self._look_up(ids=[], numbers=[each for each in numbers if each not in known])
        return known | {number: address for address, number in found.items()}

    async def _look_up(self, ids: list[str], numbers: list[int]) -> dict[str, int]:
        if not (ids or numbers):
            return {}
        query = "select address, id from ledgerfold.contracts where address = any(%s) or id = any(%s)"
        found: dict[str, int] = dict(await self._database.rows(query, [ids, numbers]))
        if len(self._ids) > _MOST_REMEMBERED:
            self._numbers, self._ids = {}, {}
        self._numbers |= found
        self._ids |= {number: address for address, number in found.items()}
        return found
