"""A pytest plugin: a simulated node, a real PostgreSQL, and a worker between them.

Pytest loads it in every run, so each fixture imports what it needs only when a test asks for it.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ledgerfold.indexer.simulator import Chain, Simulator
    from ledgerfold.readmodel.testing.indexing import Indexer
    from ledgerfold.schema.database import Database


@pytest.fixture(scope="session")
def postgres() -> Iterator[str]:
    """The conninfo of a server on which tests may create databases."""
    if url := os.environ.get("TEST_DATABASE_URL"):
        yield url
    elif os.environ.get("TEST_POSTGRES") == "container":
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver=None) as container:
            yield container.get_connection_url()
    else:
        from ledgerfold.schema.embedded import temporary_postgres

        with temporary_postgres() as conninfo:
            yield conninfo


@pytest.fixture
def database_url(postgres: str) -> Iterator[str]:
    """The conninfo of an empty database, which is dropped after the test."""
    with empty_database(postgres) as url:
        yield url


@pytest.fixture
async def database(database_url: str) -> AsyncIterator[Database]:
    """That database, migrated."""
    from ledgerfold.schema.database import Database
    from ledgerfold.schema.migrate import migrate

    async with Database(database_url) as database:
        async with database.connection() as connection:
            await migrate(connection)
        yield database


@pytest.fixture
def chain() -> Chain:
    """A simulated chain, to emit events on."""
    from ledgerfold.indexer.simulator import Chain

    return Chain()


@pytest.fixture
def node(chain: Chain) -> Iterator[Simulator]:
    """An RPC server for that chain, on loopback."""
    from ledgerfold.indexer.simulator import Simulator

    with Simulator(chain) as node:
        yield node


@pytest.fixture
async def indexer(database: Database, chain: Chain, node: Simulator) -> AsyncIterator[Indexer]:
    """A real worker, which indexes that node into that database."""
    from ledgerfold.readmodel.testing.indexing import Indexer

    indexer = Indexer(database, chain, node.url)
    yield indexer
    await indexer.stop()


@contextmanager
def empty_database(postgres: str) -> Iterator[str]:
    import psycopg
    from psycopg.conninfo import make_conninfo

    def administer(statement: str) -> None:
        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute(statement)

    name = f"ledgerfold_test_{uuid.uuid4().hex}"
    administer(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")
    try:
        yield make_conninfo(postgres, dbname=name)
    finally:
        administer(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
