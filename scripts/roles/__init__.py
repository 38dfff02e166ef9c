"""The worker, the API and the demo's chain. In a tree, each is imported only by the process that plays it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.indexer.sender import Webhook
from ledgerfold.indexer.stellar.endpoint import Endpoint
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.tree import Announcement, Tree
from ledgerfold.scripts.watches import FoldSettings


class Stage(NamedTuple):
    """What the demo's chain holds."""

    url: str  # of its RPC and its Horizon
    contracts: dict[str, str]  # of the tokens and the DAO, by name
    markets: tuple[Target, ...]


def start_worker(
    tree: Tree,
    settings: Settings,
    conninfo: str,
    wanted: Mapping[str, Sequence[str]],
    folding: FoldSettings | None = None,
    registry: Registry | None = None,
    webhooks: Sequence[Webhook] | None = None,
    *,
    first: Callable[[], None] | None = None,
) -> None:
    def play() -> None:
        from ledgerfold.scripts.roles.worker import play_worker

        if first:
            first()
        play_worker(settings, conninfo, wanted, folding, registry, webhooks)

    tree.start("worker", play)


def start_api(tree: Tree, settings: Settings, conninfo: str, rpc: Endpoint | None = None) -> Announcement[str]:
    """It announces its URL. It calls the RPC only to report on its health."""
    listening = Announcement[str](tree)

    def play() -> None:
        from ledgerfold.scripts.roles.api import play_api

        play_api(settings, conninfo, rpc, listening.make)

    tree.start("API", play)
    return listening


def start_chain(tree: Tree) -> Announcement[Stage]:
    serving = Announcement[Stage](tree)

    def play() -> None:
        from ledgerfold.scripts.roles.chain import play_chain

        play_chain(serving.make)

    tree.start("simulator", play)
    return serving
