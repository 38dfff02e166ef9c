"""Sharing a cluster between processes.

Each user holds a shared lock on `users.lock`, so the kernel does the counting. Starting and stopping happen under
`turn.lock`, and a user is counted before it takes its turn: nobody stops a server that another has been promised.
"""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ledgerfold.schema.embedded.cluster import Cluster
from ledgerfold.schema.embedded.folders import claim_if_empty, default_folder, make_folder
from ledgerfold.schema.embedded.locks import is_held, locked
from ledgerfold.schema.errors import LedgerfoldError


@contextmanager
def embedded_postgres(folder: Path) -> Iterator[str]:
    """Yield the conninfo of the database kept in `folder`, creating and starting it as needed."""
    folder = folder.expanduser().resolve()
    cluster = Cluster(folder)
    with ExitStack() as stack:
        with _explaining(folder):
            make_folder(folder)
            claim_if_empty(folder)
            user = stack.enter_context(locked(folder / "users.lock", fcntl.LOCK_SH))
            stack.callback(_stop_if_unused, cluster)
            stack.callback(fcntl.flock, user, fcntl.LOCK_UN)  # Closing alone would leave it to our forked children.
            with locked(folder / "turn.lock"):
                cluster.start()
        yield cluster.conninfo


@contextmanager
def temporary_postgres() -> Iterator[str]:
    """Yield the conninfo of a new database that is deleted afterwards, as are those of processes that were killed."""
    parent = default_folder("temporary")
    with ExitStack() as stack:
        with _explaining(parent):
            make_folder(parent)
            _sweep(parent)
            stack.callback(_sweep, parent)
            with locked(parent / "sweep.lock"):
                folder = Path(tempfile.mkdtemp(dir=parent, prefix="db-"))
                claim_if_empty(folder)
                owner = stack.enter_context(locked(folder / "users.lock", fcntl.LOCK_SH))
                stack.callback(fcntl.flock, owner, fcntl.LOCK_UN)
        with embedded_postgres(folder) as conninfo:
            yield conninfo


def _stop_if_unused(cluster: Cluster) -> None:
    # A server whose folder was deleted under it notices, and stops by itself.
    with suppress(FileNotFoundError), locked(cluster.folder / "turn.lock"):
        if not is_held(cluster.folder / "users.lock"):
            cluster.stop()


def _sweep(parent: Path) -> None:
    with locked(parent / "sweep.lock"):
        for folder in parent.glob("db-*"):
            if not is_held(folder / "users.lock"):
                Cluster(folder).stop()
                shutil.rmtree(folder)


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LedgerfoldError(
            f"Cannot keep a database in {folder}: {error}. Check that it is a folder that you can write to."
        ) from error
