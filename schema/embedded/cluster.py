"""One cluster on disk, and the server that runs on it. Callers take turns; see `sharing`."""

import hashlib
import os
import re
import shutil
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from psycopg.conninfo import make_conninfo

from ledgerfold.schema.embedded.account import Account
from ledgerfold.schema.embedded.folders import default_folder
from ledgerfold.schema.embedded.locks import is_held, locked
from ledgerfold.schema.embedded.programs import find_programs, programs_of
from ledgerfold.schema.errors import LedgerfoldError

SUPERUSER = "ledgerfold"
PORT = 5432  # Only names the socket's file.
PATIENCE_SECONDS = 600  # Recovery from a crash may replay gigabytes.

# Written once, into postgresql.conf, so that an operator can change them. Durability keeps its defaults.
TUNING = """
# Ledgerfold: sized for bulk appends and short indexed reads.
max_connections = 200
shared_buffers = 256MB
work_mem = 16MB
maintenance_work_mem = 256MB
wal_buffers = 32MB
max_wal_size = 4GB
checkpoint_timeout = 15min
random_page_cost = 1.1
jit = off
log_checkpoints = off
"""


class Postmaster(NamedTuple):
    """What `postmaster.pid` says. The server fills it in line by line as it starts."""

    pid: str = ""
    data: str = ""
    started: str = ""
    port: str = ""
    socket_folder: str = ""
    address: str = ""
    shared_memory: str = ""
    status: str = ""

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(f"{self.socket_folder}/.s.PGSQL.{self.port}") == 0


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data = folder / "cluster"
        self.log = folder / "server.log"
        self.pid_file = self.data / "postmaster.pid"
        # Every process that works on the data inherits this lock. Unlike a process id, it cannot outlive them.
        self.server_lock = folder / "server.lock"
        self.socket_folder = _socket_folder(self.data)

    @property
    def conninfo(self) -> str:
        """Spells out each option by which a stray `PG*` variable could redirect or refuse the connection."""
        return make_conninfo(
            host=str(self.socket_folder),
            port=PORT,
            user=SUPERUSER,
            dbname="postgres",
            hostaddr="",
            options="",
            client_encoding="UTF8",
            sslmode="disable",
            gssencmode="disable",
            channel_binding="disable",
            target_session_attrs="any",
        )

    def start(self) -> None:
        """Return once the server accepts connections, whether it was running, stopped, killed or never made."""
        self._wait_until_settled()
        if self._is_running():
            return
        self._launch()
        self._wait_until_settled()
        if not self._is_running():
            raise self._failure("did not start")

    def stop(self) -> None:
        def stopped() -> bool:
            if not self._is_running():
                return True
            # Asked again at each look, because a server that is just starting has no process id on disk yet.
            if (pid := self._postmaster().pid).isdigit():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGINT)  # Fast shutdown: ends sessions, then checkpoints.
            return False

        self._wait_until(stopped, "stop")
        if self.socket_folder != self.data:
            shutil.rmtree(self.socket_folder, ignore_errors=True)

    def _launch(self) -> None:
        account = Account.for_cluster(self.data)
        if not account.can_enter(self.folder):
            raise LedgerfoldError(
                f"PostgreSQL does not run as root, and its account (uid {account.uid}) cannot enter {self.folder}. "
                f"Set LEDGERFOLD_DATA_DIR to a folder that it can reach, such as {default_folder()}."
            )
        with locked(self.server_lock) as lock:
            if not self.data.exists():
                self._create(account, lock)
            programs = programs_of(self.data)
            if self.socket_folder != self.data:
                account.make_private_folder(self.socket_folder)
            self._clear_stale_files()
            with suppress(FileNotFoundError):
                self.log.replace(self.log.with_suffix(".previous.log"))
            self.log.touch(mode=0o600)
            with self.log.open("ab") as log:
                # The shell exits at once, so the server is no child of ours: it may well outlive us.
                account.run(
                    *("sh", "-c", '"$@" &', "sh", programs / "postgres", "-D", self.data),
                    f"--port={PORT}",
                    "--listen_addresses=",
                    f"--unix_socket_directories={self.socket_folder}",
                    "--unix_socket_permissions=0700",
                    log=log,
                    lock=lock,
                )

    def _create(self, account: Account, lock: int) -> None:
        """Make the cluster under another name, so that one under the real name is always whole."""
        programs = find_programs(account)
        draft = self.folder / "cluster.draft"
        shutil.rmtree(draft, ignore_errors=True)
        account.make_private_folder(draft)
        initdb = account.run(
            *(programs / "initdb", "--pgdata", draft, "--username", SUPERUSER, "--encoding=UTF8", "--locale=C"),
            *("--auth-local=trust", "--auth-host=reject"),
            lock=lock,
        )
        if initdb.returncode:
            raise LedgerfoldError(f"Could not create a database in {self.folder}:\n{_tail(initdb.stdout)}")
        with (draft / "postgresql.conf").open("a") as settings:
            settings.write(TUNING)
        _sync(draft / "postgresql.conf")
        draft.rename(self.data)
        _sync(self.folder)  # Or a power cut could turn a cluster in use back into a draft.

    def _clear_stale_files(self) -> None:
        """After a reboot these may name a process id that is in use again, and Postgres would refuse to start."""
        if self._postmaster().answers():
            raise LedgerfoldError(
                f"A server that Ledgerfold did not start is running on {self.data}. "
                "Stop it with `pg_ctl stop`, or point DATABASE_URL at it."
            )
        self.pid_file.unlink(missing_ok=True)
        (self.socket_folder / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)

    def _postmaster(self) -> Postmaster:
        try:
            lines = os.fsdecode(self.pid_file.read_bytes()).split("\n")
        except FileNotFoundError:
            return Postmaster()
        return Postmaster(*lines[: len(Postmaster._fields)])

    def _is_running(self) -> bool:
        return is_held(self.server_lock)

    def _is_ready(self) -> bool:
        postmaster = self._postmaster()
        return postmaster.status.strip() == "ready" and postmaster.answers()

    def _wait_until_settled(self) -> None:
        self._wait_until(lambda: not self._is_running() or self._is_ready(), "become ready")

    def _wait_until(self, condition: Callable[[], bool], goal: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise self._failure(f"did not {goal} within {PATIENCE_SECONDS} seconds")
            time.sleep(0.01)

    def _failure(self, what: str) -> LedgerfoldError:
        log = self.log.read_text(errors="replace")
        return LedgerfoldError(f"The embedded PostgreSQL {what}. The end of {self.log}:\n{_tail(log)}")


def _socket_folder(data: Path) -> Path:
    """The data folder, unless a socket's path would pass its limit (103 bytes on macOS) or need quoting in a list."""
    if re.fullmatch(r"[\w ./-]{1,88}", str(data), re.ASCII):
        return data
    return Path("/tmp", f"ledgerfold-{hashlib.sha256(bytes(data)).hexdigest()[:16]}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-6:])
