import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from ledgerfold.schema.embedded import embedded_postgres, programs, temporary_postgres
from ledgerfold.schema.embedded.account import Account
from ledgerfold.schema.embedded.cluster import Cluster
from ledgerfold.schema.embedded.locks import is_held
from ledgerfold.schema.errors import LedgerfoldError

# Another command: prints its conninfo, and leaves when its input ends. Ctrl-C does not end it.
COMMAND = """
import pathlib, signal, sys
from ledgerfold.schema.embedded import embedded_postgres, temporary_postgres
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
with embedded_postgres(pathlib.Path(sys.argv[1])) if sys.argv[1:] else temporary_postgres() as conninfo:
    print(conninfo, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def folder():
    """Not `tmp_path`, whose parents the server's account cannot enter when the tests run as root."""
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        os.chmod(path, 0o711)
        yield Path(path).resolve()
        Cluster(Path(path)).stop()


@pytest.fixture
def command():
    started = []

    def start(*folder):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-c", COMMAND, *folder], start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def joined(process):
    conninfo = process.stdout.readline().strip()
    assert conninfo, "the command failed"
    return conninfo


def leave(process):
    process.stdin.close()
    assert process.wait() == 0


def kill(process):
    process.kill()
    process.wait()


def value(conninfo, query):
    with psycopg.connect(conninfo) as connection:
        return connection.execute(query).fetchone()[0]


def remember(conninfo):
    with psycopg.connect(conninfo) as connection:
        connection.execute("CREATE TABLE memory AS SELECT 'kept' AS note")


def recall(conninfo):
    return value(conninfo, "SELECT note FROM memory")


def server_pid(folder):
    return int((folder / "cluster/postmaster.pid").read_text().split()[0])


def is_running(folder):
    return is_held(folder / "server.lock")


def test_data_outlives_the_server_which_stops_with_its_last_user(folder):
    folder.chmod(0o700)  # As `mktemp -d` makes it.
    with embedded_postgres(folder) as conninfo:
        with embedded_postgres(folder) as second:
            remember(second)
        assert recall(conninfo) == "kept"
    with pytest.raises(psycopg.OperationalError):
        recall(conninfo)
    with embedded_postgres(folder) as conninfo:
        assert recall(conninfo) == "kept"


def test_server_is_private_durable_and_utf8_whatever_the_environment(folder, monkeypatch):
    stray = {"PGDATA": "/none", "PGPORT": "1", "PGHOSTADDR": "none", "PGUSER": "none", "PGDATABASE": "none"}
    stray |= {"PGOPTIONS": "-c synchronous_commit=off", "PGCHANNELBINDING": "require", "LC_ALL": "xx_XX.LATIN1"}
    for name, setting in stray.items():
        monkeypatch.setenv(name, setting)
    expected = {"listen_addresses": "", "server_encoding": "UTF8", "shared_buffers": "256MB"}
    expected |= {"fsync": "on", "synchronous_commit": "on", "full_page_writes": "on"}
    with embedded_postgres(folder) as conninfo:
        assert {name: value(conninfo, f"SHOW {name}") for name in expected} == expected
        assert value(conninfo, "SELECT datcollate FROM pg_database WHERE datname = current_database()") == "C"
        socket = Path(conninfo_to_dict(conninfo)["host"], ".s.PGSQL.5432").stat()
        assert stat.S_IMODE(socket.st_mode) == 0o700
        assert socket.st_uid != 0


@pytest.mark.parametrize("name", ["Application Support", "long" * 40, 'it\'s, "é" $HOME'])
def test_any_folder_name_works(folder, name):
    with embedded_postgres(folder / name) as conninfo:
        assert value(conninfo, "SHOW data_directory") == str(folder / name / "cluster")


def test_racing_first_starts_share_one_server(folder, command):
    commands = [command(folder / "new") for _ in range(3)]
    assert len({value(joined(each), "SELECT pg_postmaster_start_time()") for each in commands}) == 1
    for each in commands:
        assert is_running(folder / "new")
        leave(each)
    assert not is_running(folder / "new")


def test_server_of_a_killed_command_is_adopted_without_running_a_program(folder, command, monkeypatch):
    first = command(folder)
    joined(first)
    server = server_pid(folder)
    kill(first)
    monkeypatch.delattr(subprocess, "Popen")
    with embedded_postgres(folder):
        assert server_pid(folder) == server
    assert not is_running(folder)


def test_killed_server_is_recovered_for_its_old_users_too(folder):
    with embedded_postgres(folder) as conninfo:
        remember(conninfo)
        os.kill(server_pid(folder), signal.SIGKILL)
        while is_running(folder):
            time.sleep(0.01)
        with embedded_postgres(folder):
            assert recall(conninfo) == "kept"


def test_process_id_reused_after_a_reboot_does_not_block_the_start(folder):
    with embedded_postgres(folder) as conninfo:
        remember(conninfo)
        stale = {path: path.read_text() for path in folder.glob("cluster/*") if path.suffix in (".pid", ".lock")}
        server = server_pid(folder)
    assert len(stale) == 2
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=(folder / "cluster").stat().st_uid) as bystander:
        for path, text in stale.items():
            path.write_text(text.replace(str(server), str(bystander.pid), 1))
        with embedded_postgres(folder) as conninfo:
            assert recall(conninfo) == "kept"
        assert bystander.poll() is None


def test_server_started_by_hand_is_left_alone(folder):
    with embedded_postgres(folder) as conninfo:
        remember(conninfo)
    data = folder / "cluster"
    account = Account.for_cluster(data)
    pg_ctl = (programs.find_programs(account) / "pg_ctl", "-D", data, "-l", data / "by-hand.log")
    account.run(*pg_ctl, "-o", f"-h '' -k {data}", "start").check_returncode()
    try:
        with pytest.raises(LedgerfoldError, match="Ledgerfold did not start"), embedded_postgres(folder):
            pass
        assert recall(conninfo) == "kept"
    finally:
        account.run(*pg_ctl, "stop").check_returncode()


def test_half_made_cluster_is_made_again(folder):
    (folder / "cluster.draft").mkdir()
    (folder / "cluster.draft/PG_VERSION").write_text("15\n")
    with embedded_postgres(folder) as conninfo:
        assert value(conninfo, "SELECT 1") == 1


def test_ctrl_c_in_our_terminal_does_not_reach_the_server(folder, command):
    process = command(folder)
    with psycopg.connect(joined(process)) as connection:
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        assert connection.execute("SELECT 1").fetchone() == (1,)
    assert os.getsid(server_pid(folder)) != process.pid
    leave(process)


def test_temporary_database_is_deleted_even_after_a_kill(command):
    process = command()
    abandoned = joined(process)
    with temporary_postgres() as conninfo:
        folders = [Path(value(each, "SHOW data_directory")).parent for each in (abandoned, conninfo)]
        assert folders[0] != folders[1]
        kill(process)
    assert [each.exists() for each in folders] == [False, False]


def test_server_that_cannot_start_says_why(folder):
    with embedded_postgres(folder):
        pass
    with (folder / "cluster/postgresql.conf").open("a") as settings:
        settings.write("work_mem = plenty\n")
    with pytest.raises(LedgerfoldError, match=r"(?s)did not start.*work_mem"), embedded_postgres(folder):
        pass


def test_cluster_is_never_opened_by_another_major_version(folder, monkeypatch):
    with embedded_postgres(folder):
        pass
    (folder / "cluster/PG_VERSION").write_text("99\n")
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(LedgerfoldError, match=r"PostgreSQL 99, which made.*pip install"), embedded_postgres(folder):
        pass


def test_failed_download_is_not_taken_for_an_installation(folder, monkeypatch):
    (folder / "rattler.py").write_text("def __getattr__(name): raise OSError('no network')")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(programs, "cache_folder", lambda: folder / "cache")
    for _ in range(2):
        with pytest.raises(LedgerfoldError, match="downloading it failed: no network"):
            programs.find_programs(Account.for_cluster(folder / "cluster"), major=99)


def test_cluster_that_lost_its_files_is_reported_and_not_replaced(folder):
    (folder / "cluster").mkdir()
    with pytest.raises(LedgerfoldError, match="PG_VERSION"), embedded_postgres(folder):
        pass


def test_file_in_place_of_the_folder_is_refused(folder):
    (folder / "file").touch()
    with pytest.raises(LedgerfoldError, match="Cannot keep a database in"), embedded_postgres(folder / "file"):
        pass


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the server under another account")
@pytest.mark.parametrize("name", [".", "data"])
def test_root_refuses_a_private_home_and_does_not_widen_it(folder, name, monkeypatch):
    folder.chmod(0o700)
    monkeypatch.setenv("HOME", str(folder))
    with pytest.raises(LedgerfoldError, match="cannot enter"), embedded_postgres(folder / name):
        pass
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
