"""Variables that are set and are no setting. Other programs share `.env`, so only those meant for us are refused."""

import difflib
from collections.abc import Collection
from fnmatch import fnmatchcase

from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.files import DOTENV, read_dotenv, read_variables, read_webhook_entries
from ledgerfold.scripts.logs import logger
from ledgerfold.scripts.settings import ALIASES, FORMS

_KNOWN = [*FORMS, *ALIASES]
_OUR_PREFIXES = ("LEDGERFOLD_", "RISK_", "EXTERNAL_SOURCE_ARCHIVE_", "MIN_LEDGER_")
_RPC_URL, _GUESSES_AT_IT = "SOROBAN_RPC_URL", ("STELLAR_RPC_URL", "RPC_URL")

# ourdao-backend or Stenion reads these.
WITHOUT_MEANING = (
    "*_CACHE_TTL_SECONDS",
    "DB_APPLICATION_NAME",
    "DB_IDLE_TIMEOUT_MS",
    "DRAIN_*",
    "HTTP_CONNECTION_TIMEOUT_MS",
    "INDEXER_QUARANTINE_AFTER_FAILURES",
    "INDEXER_RESET_ON_CONTRACT_CHANGE",
    "MAINTENANCE_INTERVAL_MS",
    "MIGRATION_LOCK_TIMEOUT_MS",
    "NONCE_MAX_ENTRIES",
    "NONCE_STORE",
    "NONCE_SWEEP_INTERVAL_MS",
    "OURDAO_PROCESS_ROLE",
    "REDIS_URL",
    "STATS_*",
    "STENION_RATE_LIMIT_SALT",
    "WORKER_DIAGNOSTICS_*",
)


def log_unused() -> None:
    """Names them, and never shows a value."""
    if ignored := sorted(filter(_is_without_meaning, read_variables())):
        logger.info("These variables have no effect in Ledgerfold", action="ignored_settings", names=ignored)


def refuse_mistyped(only: Collection[str] | None = None) -> None:
    """`only` are the settings that the command reads. The environment is not the operator's alone, so it is let be."""
    mistakes = [
        f"{DOTENV} has the unknown key {name}. The nearest known one is {meant}. Correct or remove it; "
        "if another program reads it, set it in that program's environment."
        for name, value in read_dotenv().items()
        if value.strip() and (meant := _meant_by(name)) and (only is None or meant in only) and not _is_webhooks(name)
    ]
    if mistakes:
        raise LedgerfoldError("\n".join(mistakes))


def _meant_by(name: str) -> str | None:
    """None for a setting, and for another program's variable."""
    capitals = name.upper()
    is_ours = capitals.startswith(_OUR_PREFIXES)
    if name in _KNOWN or _is_without_meaning(name):
        return None
    if capitals in _GUESSES_AT_IT:  # passing over one would index testnet, and tie the database to it
        return None if _RPC_URL in read_variables() else _RPC_URL
    if (with_unit := f"{capitals}_MS") in _KNOWN:
        return with_unit
    for nearest in difflib.get_close_matches(capitals, _KNOWN, n=1, cutoff=0 if is_ours else 0.9):
        adds_a_word = capitals != nearest and f"_{nearest}_" in f"_{capitals}_"  # as DATABASE_URL_2 does
        if is_ours or not adds_a_word:
            return nearest
    return None


def _is_without_meaning(name: str) -> bool:
    return any(fnmatchcase(name, each) for each in WITHOUT_MEANING)


def _is_webhooks(name: str) -> bool:
    return any(name in (entry.get("url_env"), entry.get("secret_env")) for entry in read_webhook_entries())
