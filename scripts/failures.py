"""A process's last words."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from ledgerfold.schema.database import Replaced, reason_of
from ledgerfold.schema.errors import LedgerfoldError
from ledgerfold.scripts.forms import conceal_secret_keys
from ledgerfold.scripts.logs import ERASE_BELOW, logger, on_terminal

FAILED = 1  # the exit code of a process that has said why


@contextmanager
def reported() -> Iterator[None]:
    """Ends the process on any failure. Only one that we did not foresee gets a traceback."""
    try:
        yield
    except BrokenPipeError:  # as in `| head`, which click ends quietly
        raise
    except Exception as error:
        if (message := explanation(error)) is None:
            logger.critical("Ledgerfold failed unexpectedly", action="fatal", exc_info=error)
        elif on_terminal():
            print(f"{ERASE_BELOW}Error: {conceal_secret_keys(message)}", file=sys.stderr)
        else:
            logger.critical(message, action="fatal")
        sys.exit(FAILED)


def explanation(error: Exception) -> str | None:
    match error:
        case LedgerfoldError():
            return str(error)
        case psycopg.errors.InsufficientPrivilege() | psycopg.errors.ReadOnlySqlTransaction():
            return f"The database refused: {reason_of(error)}. Connect to a primary, as a role with CREATE on it."
        case Replaced():
            return f"The database failed: {error}. Run this again."
        case psycopg.OperationalError():
            return f"The database is unreachable: {reason_of(error)}. Check DATABASE_URL, or the PG* variables."
    return None
