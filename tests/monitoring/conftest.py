from tests.cli.conftest import chain, history, ledgerfold

__all__ = ["chain", "history", "ledgerfold"]
