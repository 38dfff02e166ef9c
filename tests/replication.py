"""A real primary, and streaming replicas of it, on Unix sockets of their own."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

from ledgerfold.schema.embedded.account import Account
from ledgerfold.schema.embedded.cluster import SUPERUSER, Cluster
from ledgerfold.schema.embedded.programs import find_programs
from tests.processes import until


class Server(Cluster):
    def _is_ready(self):
        return super()._is_ready() or self._postmaster().status.strip() == "standby"

    def sql(self, *statements):
        """The first value that the last of them gives."""
        with psycopg.connect(self.conninfo, autocommit=True) as connection:
            cursor = [connection.execute(each) for each in statements][-1]
            return cursor.fetchone()[0] if cursor.description and cursor.rowcount else None

    def catch_up_with(self, primary):
        goal = primary.sql("select pg_current_wal_flush_lsn()")
        until(lambda: self.sql(f"select pg_last_wal_replay_lsn() >= '{goal}' from pg_stat_wal_receiver"))

    def pause(self):
        self.sql("select pg_wal_replay_pause()")
        until(lambda: self.sql("select pg_get_wal_replay_pause_state()") == "paused")

    def resume(self):
        self.sql("select pg_wal_replay_resume()")

    def stop_streaming(self):
        self.sql("alter system set primary_conninfo = ''", "select pg_reload_conf()")
        until(lambda: not self.sql("select count(*) from pg_stat_wal_receiver"))

    @contextmanager
    def frozen(self):
        """Its sockets stay open and say nothing."""
        postmaster = psutil.Process(int(self._postmaster().pid))
        with ExitStack() as stack:
            postmaster.suspend()
            stack.callback(postmaster.resume)
            for child in postmaster.children():  # none is reaped meanwhile
                child.suspend()
                stack.callback(child.resume)
            yield

    def promote(self):
        assert self.sql("select pg_promote()")

    def copy(self, source):
        account = Account.for_cluster(source.data)
        account.make_private_folder(self.data)
        copying = account.run(
            find_programs(account, int((source.data / "PG_VERSION").read_text())) / "pg_basebackup",
            *("--pgdata", self.data, "--host", source.socket_folder, "--username", SUPERUSER),
            *("--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"),
        )
        assert copying.returncode == 0, copying.stdout


@contextmanager
def servers():
    """Yields a function that starts a new server, or a replica of another. All are deleted afterwards."""

    def start(replica_of=None):
        server = Server(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        server.folder.chmod(0o711)  # for the server's account, when we are root
        stack.callback(server.stop)
        if replica_of:
            server.copy(replica_of)
        server.start()
        if replica_of:
            until(lambda: server.sql("select status = 'streaming' from pg_stat_wal_receiver"))
        return server

    with ExitStack() as stack:
        yield start


def any_of(*listed, **options):
    hosts = ",".join(str(each.socket_folder) for each in listed)
    return make_conninfo(host=hosts, user=SUPERUSER, dbname="postgres", **options)
