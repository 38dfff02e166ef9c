"""How a cycle's time is shared among its markets, and spent on attempts. Times are in seconds."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from math import ceil
from typing import TypeVar

import structlog
from msgspec import Struct

from ledgerfold.indexer.markets.errors import ReadError
from ledgerfold.indexer.markets.observations import Problem

logger = structlog.get_logger()

T = TypeVar("T")

_LEAST_FOR_A_RETRY = 1.0


class Budget(Struct, frozen=True):
    cycle: float = 42.0
    attempt: float = 10.0
    attempts: int = 3
    base_delay: float = 1.0
    concurrency: int = 1

    def needed_for(self, markets: int) -> float:
        """Enough for each to have one whole attempt."""
        return ceil(markets / self.concurrency) * self.attempt

    def deadline(self, now: float, cycle_end: float, queued: int) -> float:
        """A market may use what those still queued do not need, and gets one attempt's time while any is left."""
        return max(cycle_end - self.needed_for(queued), now + min(self.attempt, cycle_end - now))

    def wait_after(self, failures: int, left: float, retry_after: float = 0) -> float | None:
        """None means give up."""
        wait = max(self.base_delay * 2.0 ** (failures - 1), retry_after)
        return wait if failures < self.attempts and left > wait + _LEAST_FOR_A_RETRY else None


async def persevere(attempt: Callable[[], Awaitable[T]], budget: Budget, deadline: float) -> tuple[T | Problem, int]:
    """The outcome or the last problem, and how many attempts were made. One that runs out of time is cancelled."""
    problem, made = Problem("out_of_budget", "The cycle's time ran out before this market's turn."), 0
    while (allowed := min(budget.attempt, deadline - time.monotonic())) > 0:
        made, retry_after = made + 1, 0.0
        try:
            async with asyncio.timeout(allowed):
                return await attempt(), made
        except TimeoutError:
            problem = Problem("timeout", f"The reading took more than {allowed * 1000:.0f} ms.")
        except ReadError as error:
            problem, retry_after = Problem(error.kind, str(error)), error.retry_after
            if not error.transient:
                break
        except Exception as error:  # our own fault, which must cost no other market its run
            logger.exception("A market's run failed unexpectedly", action="run_crashed")
            return Problem("internal", f"The run failed unexpectedly ({type(error).__name__})."), made
        if (wait := budget.wait_after(made, deadline - time.monotonic(), retry_after)) is None:
            break
        await asyncio.sleep(wait)
    return problem, made
