"""Finding PostgreSQL's server programs: the machine's own, or else a copy from conda-forge."""

import glob
import importlib.util
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ledgerfold.schema.database import OLDEST_MAJOR
from ledgerfold.schema.embedded.account import Account
from ledgerfold.schema.embedded.folders import cache_folder, make_folder
from ledgerfold.schema.embedded.locks import locked
from ledgerfold.schema.errors import LedgerfoldError

DOWNLOADED_MAJOR = 18
PACKAGED_FOLDERS = (
    "/usr/lib/postgresql/*/bin",  # Debian and Ubuntu
    "/usr/pgsql-*/bin",  # Red Hat
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",  # Homebrew on Intel
)


def find_programs(account: Account, major: int | None = None) -> Path:
    """The folder that holds `postgres` and `initdb`, of one major version or of any that we support."""
    for folder in _machine_folders():
        found = _major_version(folder, account)
        if found == major if major else found >= OLDEST_MAJOR:
            return folder
    return _downloaded(major)


def programs_of(data: Path) -> Path:
    """The folder of programs for the cluster in `data`."""
    return find_programs(Account.for_cluster(data), int((data / "PG_VERSION").read_text()))


def _machine_folders() -> Iterator[Path]:
    if postgres := shutil.which("postgres"):
        yield Path(postgres).resolve().parent
    if pg_config := shutil.which("pg_config"):
        yield Path(subprocess.run([pg_config, "--bindir"], capture_output=True, text=True).stdout.strip())
    for pattern in PACKAGED_FOLDERS:
        yield from map(Path, sorted(glob.glob(pattern), reverse=True))


def _major_version(folder: Path, account: Account) -> int:
    """Zero where the account can run no server: a folder of client programs, or one inside root's home."""
    try:
        output = account.run(folder / "postgres", "--version").stdout
    except OSError:
        return 0
    version = re.search(r"\(PostgreSQL\) (\d+)", output)
    return int(version[1]) if version else 0


def _downloaded(major: int | None) -> Path:
    prefix = cache_folder() / f"postgresql-{major or DOWNLOADED_MAJOR}"
    # Conda programs have their own path written into them, so a marker stands in for an atomic rename.
    complete = prefix / "complete"
    if complete.exists():
        return prefix / "bin"

    wanted = f"PostgreSQL {major}, which made this database," if major else f"PostgreSQL {OLDEST_MAJOR} or later"
    if not importlib.util.find_spec("rattler"):
        raise LedgerfoldError(
            f"{wanted} is not installed. Install it, or set DATABASE_URL, or let Ledgerfold download it: "
            "`pip install py-rattler`, which is the `ledgerfold[embedded]` extra."
        )
    make_folder(prefix.parent)
    with locked(prefix.parent / "download.lock") as lock:
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # In a process of its own, the installer's threads and event loop stay out of ours.
            installer = subprocess.run(
                [sys.executable, "-P", "-m", f"{__package__}.download", str(major or DOWNLOADED_MAJOR), prefix],
                stdout=subprocess.PIPE,
                text=True,
                umask=0o022,
                pass_fds=(lock,),
            )
            if installer.returncode:
                raise LedgerfoldError(
                    f"{wanted} is not installed, and downloading it failed: {installer.stdout.strip()}\n"
                    "Check the network and try again, or install it yourself, or set DATABASE_URL."
                )
            complete.touch()
    return prefix / "bin"
