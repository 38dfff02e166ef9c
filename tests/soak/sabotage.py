"""Ways to break the product on purpose, to show that the simulation notices."""

from unittest.mock import AsyncMock, patch

from ledgerfold.indexer import continuity
from ledgerfold.readmodel.store import Store


def without_the_fence():
    """A writer takes whatever revision it finds for the one that it expected."""
    commit = Store.commit

    async def unfenced(store, *arguments):
        cursor = await (await store._begin()).execute(
            """select address, revision from ledgerfold.checkpoints join ledgerfold.contracts on id = deployment
               where build = %s""",
            [store._build.id],
        )
        store._revisions = dict(await cursor.fetchall())
        await commit(store, *arguments)

    return patch.object(Store, "commit", unfenced)


def without_the_witness():
    return patch.object(continuity, "check_witness", AsyncMock())


SABOTAGES = {"fence": without_the_fence, "witness": without_the_witness}
