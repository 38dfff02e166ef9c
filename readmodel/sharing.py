"""Callers that ask at the same time share one reading."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Q = TypeVar("Q")
T = TypeVar("T")


class Batches(Generic[Q, T]):
    """Answers each question from a reading that began after it was asked. Those asked during one share the next."""

    def __init__(self, read: Callable[[list[Q]], Awaitable[Sequence[T]]], most: int | None = None) -> None:
        self._read, self._most = read, most
        self._waiting: list[tuple[Q, asyncio.Future[T]]] = []
        self._reader: asyncio.Task[None] | None = None

    def ask(self, question: Q) -> asyncio.Future[T]:
        answer: asyncio.Future[T] = asyncio.Future()
        self._waiting.append((question, answer))
        self._reader = self._reader or asyncio.create_task(self._serve())
        return answer

    async def _serve(self) -> None:
        try:
            while batch := self._waiting[: self._most]:
                due = len(self._waiting)
                try:
                    found = await self._read([question for question, _ in batch])
                    for (_, answer), each in zip(batch, found, strict=True):
                        if not answer.done():  # if it is, its caller has left
                            answer.set_result(each)
                except Exception as error:
                    batch = self._waiting[:due]  # or they would wait out one timeout after another
                    for _, answer in batch:
                        if not answer.done():
                            answer.set_exception(error)
                del self._waiting[: len(batch)]
        finally:
            for _, answer in self._waiting:
                answer.cancel()
            self._waiting, self._reader = [], None


class SharedReading(Batches[None, T]):
    """For a question that is the same for all."""

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        async def read_once(questions: list[None]) -> list[T]:
            return [await read()] * len(questions)

        super().__init__(read_once)

    async def __call__(self) -> T:
        return await self.ask(None)
