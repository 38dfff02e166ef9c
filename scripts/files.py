"""The two optional files in the working directory."""

import difflib
import io
import re
import tomllib
from collections.abc import Collection
from pathlib import Path

from dotenv.parser import parse_stream

from ledgerfold.schema.errors import LedgerfoldError

DOTENV, PROJECT_FILE = ".env", "ledgerfold.toml"
_PROJECT_KEYS = ["watch"]


def read_dotenv(known: Collection[str]) -> dict[str, str]:
    """Values are literal, so a `$` in a password survives. Other programs' variables may share the file."""
    values = {}
    for name, value, original, failed in parse_stream(io.StringIO(_read(DOTENV))):
        if name is None and not failed:
            continue
        blank_lines = original.string.removesuffix(original.string.lstrip()).count("\n")
        line = f"Line {original.line + blank_lines} of {DOTENV}"  # never its text, which may be a secret
        if name is None or value is None or not re.fullmatch(r"[\w.-]+", name):
            raise LedgerfoldError(f"{line} cannot be read. Expected NAME=value, with any quote closed.")
        if name not in known and (meant := difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.9)):
            raise LedgerfoldError(f"{line} sets {name}, which is not a setting. Did you mean {meant[0]}?")
        values[name] = value
    return values


def read_watch_entries() -> list[str]:
    try:
        project = tomllib.loads(_read(PROJECT_FILE))
    except tomllib.TOMLDecodeError as error:
        raise LedgerfoldError(f'{PROJECT_FILE} is not valid TOML: {error}. Expected watch = ["C…=token"].') from None
    for key in project:
        if key not in _PROJECT_KEYS:
            [nearest] = difflib.get_close_matches(key.lower(), _PROJECT_KEYS, n=1, cutoff=0)
            raise LedgerfoldError(f"{PROJECT_FILE} has the unknown key {key!r}. The nearest known one is {nearest!r}.")
    entries = project.get("watch", [])
    if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        raise LedgerfoldError(f'watch in {PROJECT_FILE} is not a list of strings. Expected watch = ["C…=token"].')
    return entries


def _read(name: str) -> str:
    try:
        return Path(name).read_text("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):  # `.env` is also a common name for a virtual environment
        return ""
    except UnicodeDecodeError:
        raise LedgerfoldError(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise LedgerfoldError(f"{name} cannot be read: {error.strerror}.") from None
