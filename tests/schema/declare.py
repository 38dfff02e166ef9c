"""Rewrites schema/schema.sql from the migrations: python -m tests.schema.declare"""

from ledgerfold.schema.embedded import temporary_postgres
from tests.processes import Commands
from tests.schema.dumps import DECLARATION, dump

HEADING = """\
-- The fixed tables as they stand after every migration, for reading. The migrations give the reasons.
-- A test holds the two equal. After a new migration, run `python -m tests.schema.declare` and review the difference.

"""

if __name__ == "__main__":
    with temporary_postgres() as conninfo, Commands(DATABASE_URL=conninfo) as ledgerfold:
        assert ledgerfold.run("migrate").code == 0
        DECLARATION.write_text(HEADING + dump(conninfo, "--schema-only"), "utf-8")
