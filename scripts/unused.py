"""Variables that are set and change nothing. They never stop a start, so that another program's `.env` works."""

import difflib
import os
from fnmatch import fnmatchcase

from ledgerfold.scripts.files import DOTENV, read_dotenv
from ledgerfold.scripts.logs import logger
from ledgerfold.scripts.settings import ALIASES, FORMS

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
    "OTEL_*",
    "OURDAO_PROCESS_ROLE",
    "REDIS_URL",
    "STATS_*",
    "STENION_RATE_LIMIT_SALT",
    "WORKER_DIAGNOSTICS_*",
)


def log_unused() -> None:
    """Names them, and never shows a value."""
    in_file = read_dotenv()
    given = {name for source in (in_file, os.environ) for name, value in source.items() if value.strip()}
    if ignored := sorted(name for name in given if any(fnmatchcase(name, each) for each in WITHOUT_MEANING)):
        logger.info("These variables have no effect in Ledgerfold", action="ignored_settings", names=ignored)
    for name in sorted(in_file.keys() - FORMS.keys() - ALIASES.keys() - set(ignored)):
        for meant in difflib.get_close_matches(name.upper(), [*FORMS, *ALIASES], n=1, cutoff=0.9):
            logger.warning(f"{DOTENV} sets {name}, which is not a setting. Did you mean {meant}?", action="mistyped")
