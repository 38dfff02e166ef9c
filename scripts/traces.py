"""Whether this command exports traces."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from ledgerfold.schema.errors import LedgerfoldError

_ONLY = {
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
}

exporting: Callable[[], AbstractContextManager[None]] = nullcontext  # around each event loop, in whichever process


def enable() -> None:
    """After `load_settings`, which leaves the SDK's variables in the environment."""
    global exporting
    for name, only in _ONLY.items():
        if (os.environ.get(name) or only) != only:
            raise LedgerfoldError(f"Traces are sent only by OTLP over HTTP. Set {name} to {only}, or remove it.")
    try:
        from ledgerfold.scripts import otel
    except ImportError as error:
        raise LedgerfoldError(
            f"OTEL_ENABLED is on, and {error.name} is not installed. "
            "Run `pip install 'ledgerfold[otel]'`, or turn OTEL_ENABLED off."
        ) from None
    exporting = otel.exporting
