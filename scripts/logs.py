"""One log on stderr, for us and our libraries: readable lines on a terminal, JSON lines elsewhere."""

import logging
import sys
from collections.abc import Callable, MutableMapping
from typing import Any

import msgspec

from ledgerfold.scripts.forms import conceal_secret_keys

# structlog loads rich, if it can, for tracebacks that show local variables. Those would be slow to load and leak keys.
_rich = sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
import structlog  # noqa: E402

if _rich is None:
    del sys.modules["rich"]

Entry = MutableMapping[str, Any]

ERASE_BELOW = "\r\x1b[J"  # the cursor rests on top of any progress bars; see `bars`

logger = structlog.get_logger()


def on_terminal() -> bool:
    return sys.stderr.isatty()


def erase_bars() -> None:
    if on_terminal():
        sys.stderr.write(ERASE_BELOW)


def configure(level: int = logging.INFO, redact: Callable[[str], str] = str) -> None:
    def without_secrets(_logger: object, _method: str, entry: Entry) -> Entry:
        """Our own messages are written to hold no key. A library's, or a traceback, might."""
        for key in ("exception",) if entry["_from_structlog"] else ("exception", "event"):
            if key in entry:
                entry[key] = redact(entry[key])
        return {key: conceal_secret_keys(value) if isinstance(value, str) else value for key, value in entry.items()}

    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name],
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.format_exc_info,
                without_secrets,
                formatter.remove_processors_meta,
                *(_readable() if on_terminal() else _json()),
            ],
            fmt=f"{ERASE_BELOW}%(message)s" if on_terminal() else None,
        )
    )
    # At `info`, libraries narrate each connection.
    theirs = logging.WARNING if level == logging.INFO else level
    logging.basicConfig(handlers=[handler], level=theirs, force=True)
    logging.captureWarnings(True)
    ours = logging.getLogger("ledgerfold")
    ours.setLevel(level)
    structlog.configure(
        processors=[formatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: ours,
    )


def _json() -> list[Any]:
    encode = msgspec.json.Encoder(enc_hook=str).encode
    return [structlog.processors.TimeStamper("iso"), lambda _logger, _method, entry: encode(entry).decode()]


def _readable() -> list[Any]:
    def without_action(_logger: object, _method: str, entry: Entry) -> Entry:
        entry.pop("action", None)  # it is there for machines
        return entry

    renderer = structlog.dev.ConsoleRenderer(pad_level=False, exception_formatter=structlog.dev.plain_traceback)
    return [without_action, structlog.processors.TimeStamper("%H:%M:%S", utc=False), renderer]


def leave_to_bars(action: str) -> None:
    """Drops the lines that progress bars stand in for, unless LOG_LEVEL asks for detail."""
    ours = logging.getLogger("ledgerfold")
    if not ours.isEnabledFor(logging.DEBUG):
        ours.addFilter(lambda record: not (isinstance(record.msg, dict) and record.msg.get("action") == action))
