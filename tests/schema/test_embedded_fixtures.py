import psycopg
import pytest


@pytest.mark.parametrize("run", ["first", "second"])
def test_each_test_gets_an_empty_database(database_url, run):
    with psycopg.connect(database_url) as connection:
        assert connection.execute("SELECT count(*) FROM pg_stat_user_tables").fetchone() == (0,)
        connection.execute("CREATE TABLE left_behind ()")
