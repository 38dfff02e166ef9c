"""What an operator can choose about the run loop."""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from ledgerfold.indexer.archive.redaction import Redaction
from ledgerfold.indexer.markets.attempts import Budget
from ledgerfold.indexer.markets.targets import Target
from ledgerfold.indexer.stellar.endpoint import Endpoint

_URL = re.compile(r"\w+://\S+")


class Registry(Struct, frozen=True):
    """What to observe, and how. Times are in seconds."""

    rpc: Endpoint
    horizon: Endpoint
    targets: tuple[Target, ...]
    interval: float = 300.0
    budget: Budget = Budget()
    webhook: Endpoint | None = None
    alert_threshold: int = 4

    def conceal(self, error: str) -> str:
        """Errors are published, and some providers put the key in the host's name."""
        error = Redaction([*self.rpc.secrets, *self.horizon.secrets]).of_error(_URL.sub("[server]", error))
        for endpoint in (self.rpc, self.horizon):
            error = re.sub(rf"\b{re.escape(urlsplit(endpoint.url).hostname or '')}\b(:\d+)?", "[server]", error)
        return error
