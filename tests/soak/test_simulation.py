import pytest

from tests.soak.runs import failure_of


@pytest.mark.parametrize("seed", range(4))
def test_whatever_befalls_the_workers_the_log_the_tables_and_the_stream_end_up_right(postgres, seed):
    failure = failure_of(postgres, "threads", seed)
    assert not failure, failure
