"""The operating system account that runs the server: ours, unless we are root, which Postgres refuses."""

import os
import pwd
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ledgerfold.schema.embedded.folders import is_root
from ledgerfold.schema.errors import LedgerfoldError


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    @classmethod
    def for_cluster(cls, data: Path) -> "Account":
        if not is_root():
            return cls(os.geteuid(), os.getegid())
        if data.exists() and (owner := data.stat()).st_uid != 0:
            return cls(owner.st_uid, owner.st_gid)
        for name in ("ledgerfold", "postgres", "nobody"):
            with suppress(KeyError):
                user = pwd.getpwnam(name)
                return cls(user.pw_uid, user.pw_gid)
        raise LedgerfoldError(
            "PostgreSQL does not run as root, and this machine has no account to run it as. "
            "Create one with `useradd --system ledgerfold`, or set DATABASE_URL."
        )

    def run(
        self, *command: str | Path, log: IO[bytes] | None = None, lock: int | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a program to its end, out of reach of our terminal's signals, `PG*` variables and locale."""
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log or subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
            start_new_session=True,
            pass_fds=() if lock is None else (lock,),
            user=self.uid if is_root() else None,
            group=self.gid if is_root() else None,
            extra_groups=() if is_root() else None,
        )

    def can_enter(self, folder: Path) -> bool:
        return self.run("test", "-x", folder).returncode == 0

    def make_private_folder(self, folder: Path) -> None:
        """Create a folder for this account alone, or check that the one already there is such a folder."""
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
            os.chown(folder, self.uid, self.gid, follow_symlinks=False)
        found = folder.lstat()
        if found.st_uid != self.uid or found.st_mode & 0o077:
            raise LedgerfoldError(f"{folder} is not private to the database server. Remove it and try again.")
