"""The worker and the API together, as the project's files ask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

from ledgerfold.indexer.markets.settings import Registry
from ledgerfold.indexer.sender import Webhook
from ledgerfold.scripts.registry import registry_of
from ledgerfold.scripts.roles import start_api, start_worker
from ledgerfold.scripts.settings import Settings
from ledgerfold.scripts.tree import Tree
from ledgerfold.scripts.watches import FoldSettings, fold_settings, watch_list
from ledgerfold.scripts.webhooks import configured_webhooks


class Plan(NamedTuple):
    wanted: Mapping[str, Sequence[str]]
    folding: FoldSettings
    registry: Registry | None
    webhooks: Sequence[Webhook] | None


def plan(watch: Sequence[str], settings: Settings) -> Plan:
    """Imports the user's modules, and raises at any mistake."""
    wanted = watch_list(watch, settings)
    return Plan(wanted, fold_settings(wanted), registry_of(settings), configured_webhooks())


def serve(settings: Settings, conninfo: str, plan: Plan, before_folding: Callable[[], None] | None = None) -> NoReturn:
    daos = tuple(contract for contract, names in plan.wanted.items() if "dao" in names)
    with Tree() as tree:
        start_worker(tree, settings, conninfo, *plan, first=before_folding)
        start_api(tree, replace(settings, contract_ids=daos, contract_id=None), conninfo, settings.endpoint)
        tree.wait()
