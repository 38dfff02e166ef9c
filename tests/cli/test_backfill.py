import os
import signal

import psycopg

from ledgerfold.indexer.simulator import write_lake
from tests.processes import is_alive, until


def test_a_killed_backfill_carries_on_and_verifies(ledgerfold, database_url, history, chain, tmp_path):
    objects = write_lake(chain, tmp_path)
    arguments = f"backfill --watch {history.contract}=token --from 1000 --to {chain.latest} --lake {tmp_path}".split()
    assert ledgerfold.run("migrate").code == 0
    objects[1004].unlink()  # so that the first commit ends before it
    with psycopg.connect(database_url) as holding, psycopg.connect(database_url, autocommit=True) as looking:
        holding.execute("insert into ledgerfold.ledger_hashes values (0, 1004, '')")  # and the second has to wait
        killed = ledgerfold.start(*arguments)
        killed.until(lambda: looking.execute("select count(*) = 90 from ledgerfold.log").fetchone()[0])
        decoders = killed.children()
        os.kill(killed.pid, signal.SIGKILL)
        until(lambda: not any(map(is_alive, decoders)))
        holding.rollback()
        looking.execute("delete from ledgerfold.leases")  # rather than wait for it to expire
    failed = ledgerfold.run(*arguments)
    assert (failed.code, objects[1004].name in failed.stderr) == (1, True)
    write_lake(chain, tmp_path)
    resumed = ledgerfold.run("backfill", "--lake", str(tmp_path))
    assert resumed.code == 0
    assert "Backfilled 30 events from 1 ledgers" in resumed.stdout
    assert "Rebuilt token from 300 events" in resumed.stdout
    with psycopg.connect(database_url) as looking:
        appended = "select label, value from ledgerfold.counters where name = 'events_appended'"
        assert looking.execute(appended).fetchall() == [("backfill", 300)]
    assert ledgerfold.run("verify").code == 0
