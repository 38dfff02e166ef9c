"""What a reader must know before it queries: which builds are live, and how far the log is covered."""

from collections.abc import Callable

from msgspec import Struct

from ledgerfold.indexer.coverage import Coverage, read_coverage
from ledgerfold.indexer.stellar.position import ORIGIN, Position
from ledgerfold.readmodel.builds import Build, read_builds
from ledgerfold.readmodel.sharing import SharedReading
from ledgerfold.schema.database import HISTORY, Database
from ledgerfold.schema.repeated import RepeatedQuery
from ledgerfold.schema.replicas import ReplicaReads

_SNAPSHOT = "select pg_current_snapshot()::text || pg_postmaster_start_time()"


class State(Struct, frozen=True):
    builds: list[Build]
    coverage: Coverage

    def build(self, projection: str, state: str = "live") -> Build | None:
        return next((each for each in self.builds if (each.projection, each.state) == (projection, state)), None)

    def folded_through(self, projection: str, contract: str) -> Position:
        """A checkpoint from before a reorg has reached nothing: its ledgers are another chain's."""
        checkpoint = build.checkpoints.get(contract) if (build := self.build(projection)) else None
        return checkpoint.span.through if checkpoint and checkpoint.holds_in(self.coverage.epoch) else ORIGIN

    @property
    def revisions(self) -> tuple[object, ...]:
        """Differs whenever the log or a read model is served differently. A poll that found nothing leaves it."""
        watches = self.coverage.watches.values()
        return (
            self.coverage.epoch,
            self.coverage.rewrites,
            tuple((w.id, w.revision, w.rank, w.projections, w.settings, w.holds_horizon) for w in watches),
            tuple((b.id, *(c.revision for c in b.checkpoints.values())) for b in self.builds if b.state == "live"),
        )


async def read_state(database: Database) -> State:
    """Builds come first, so that no checkpoint is seen ahead of the coverage that it folded."""
    return State(await read_builds(database), await read_coverage(database))


class States:
    """One state for a whole process, read again only when Postgres has ended a write since."""

    latest: State  # once `fresh` has returned

    def __init__(
        self, database: Database, on_revision: Callable[[], None], timeout: float | None, replica: ReplicaReads | None
    ) -> None:
        self._database, self._on_revision, self._replica = database, on_revision, replica
        self._read_snapshot = RepeatedQuery(database, _SNAPSHOT, timeout)
        self._snapshot: object = None
        self._revisions: object = None
        self._rest_of_key: object = None
        self.fresh = SharedReading(self._read)
        self.commits_seen = 0  # rises with each reading that finds that anything was written
        self.revisions_seen = 0  # rises with each that finds a new revision, of user state too, or a restart

    def close(self) -> None:
        self._read_snapshot.close()

    async def _read(self) -> State:
        # Another server, such as a promoted replica, can repeat a snapshot, but not its start time as well.
        if (snapshot := await self._read_snapshot()) != self._snapshot:
            [(history, *rest_of_key)] = await self._database.rows(
                f"select {HISTORY}, pg_postmaster_start_time(), revision from ledgerfold.user_state"
            )
            self._database.keep_to(history)
            state = await read_state(self._database)
            if self._replica:  # after the state is read and before it is shown, so that no query finds less than it
                await self._replica.advance()
            self.latest, self._snapshot = state, snapshot
            revisions = self.latest.revisions
            self.commits_seen += 1
            self.revisions_seen += (revisions, rest_of_key) != (self._revisions, self._rest_of_key)
            self._rest_of_key = rest_of_key
            if revisions != self._revisions:
                self._revisions = revisions
                self._on_revision()
        return self.latest
