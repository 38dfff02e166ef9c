"""One module for each protocol, which maps its raw state to the inputs that the rules share."""

from typing import Any, Protocol

from ledgerfold.readmodel.risk.protocols import blend, kinetic
from ledgerfold.readmodel.risk.rules.inputs import Market, OracleNotes, Switch, Unscale


class Translation(Protocol):
    def market(self, raw: Any, unscale: Unscale) -> Market: ...
    def oracle_notes(self, raw: Any) -> OracleNotes: ...
    def switches(self, raw: Any) -> list[Switch]: ...


PROTOCOLS: dict[str, Translation] = {"blend": blend, "kinetic": kinetic}  # by adapter name
