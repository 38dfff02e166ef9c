"""A pytest plugin that gives tests a real PostgreSQL."""

import os
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from ledgerfold.schema.embedded import temporary_postgres


@pytest.fixture(scope="session")
def postgres():
    """The conninfo of a server on which tests may create databases."""
    if url := os.environ.get("TEST_DATABASE_URL"):
        yield url
    elif os.environ.get("TEST_POSTGRES") == "container":
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver=None) as container:
            yield container.get_connection_url()
    else:
        with temporary_postgres() as conninfo:
            yield conninfo


@pytest.fixture
def database_url(postgres):
    """The conninfo of an empty database, which is dropped after the test."""
    with empty_database(postgres) as url:
        yield url


@contextmanager
def empty_database(postgres):
    name = f"ledgerfold_test_{uuid.uuid4().hex}"
    _administer(postgres, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")
    try:
        yield make_conninfo(postgres, dbname=name)
    finally:
        _administer(postgres, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def _administer(conninfo, statement):
    with psycopg.connect(conninfo, autocommit=True) as connection:
        connection.execute(statement)
