"""Where clusters and downloaded programs are kept. Root keeps them outside its home, which the server cannot enter."""

import os
import pwd
import stat
from pathlib import Path

import platformdirs


def is_root() -> bool:
    return os.geteuid() == 0


def default_folder(name: str = "data") -> Path:
    return (Path("/var/lib/ledgerfold") if is_root() else platformdirs.user_data_path("ledgerfold")) / name


def cache_folder() -> Path:
    return Path("/var/cache/ledgerfold") if is_root() else platformdirs.user_cache_path("ledgerfold")


def make_folder(folder: Path) -> None:
    """Create a folder and its missing parents. Root lets the server's account pass through those that it creates."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    folder.mkdir(mode=0o711 if is_root() else 0o700, exist_ok=True)
    if is_root():
        _allow_passage(folder)  # Whatever the umask.


def claim_if_empty(folder: Path) -> None:
    """An empty folder was made for us, as by `mktemp -d`, so root may let the server in. A home is never widened."""
    if is_root() and not any(folder.iterdir()) and not _is_home(folder):
        _allow_passage(folder)


def _is_home(folder: Path) -> bool:
    homes = [Path.home(), *(Path(user.pw_dir) for user in pwd.getpwall())]
    return any(home.resolve() == folder for home in homes)


def _allow_passage(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | stat.S_IXGRP | stat.S_IXOTH)
