"""Running things side by side, with errors raised as they are and no task left behind."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 1.5  # seconds that a cancelled task has to clean up


async def end(*tasks: asyncio.Future[Any]) -> None:
    """Cancels until they have all ended.

    Once is not enough: the connection pool waits with `asyncio.wait_for`, which in Python 3.11 loses a
    cancellation that arrives together with the connection.
    """
    interruption = None
    while running := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(running, timeout=_PATIENCE)
        except asyncio.CancelledError as cancelled:
            interruption = cancelled
    await asyncio.gather(*tasks, return_exceptions=True)
    if interruption:
        raise interruption


@asynccontextmanager
async def background(work: Awaitable[T]) -> AsyncIterator[asyncio.Future[T]]:
    """Unlike in a task group, a failure of the work does not interrupt the block. It is raised where it is awaited."""
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        await end(task)


async def first_of(*work: Awaitable[T]) -> T:
    """The outcome of whichever ends first. The rest are cancelled."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        await end(*tasks)


async def all_of(*work: Awaitable[T]) -> list[T]:
    """Every outcome, or the first failure, at which the rest are cancelled."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await end(*tasks)
