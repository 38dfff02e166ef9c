import asyncio
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from ledgerfold.api.audiences import Audiences, Step
from ledgerfold.schema.tasks import background
from tests.indexing import until


class Script:
    """Numbered frames, each made once it is released."""

    def __init__(self):
        self.released, self.made, self.sent = [asyncio.Event() for _ in range(9)], Counter(), Counter()
        self.places = [Place(self, number) for number in range(9)]
        self.audiences = Audiences(self.sent)

    def follow(self, client, start=0):
        return background(self.audiences.follow(Step(b">", self.places[start]), client.send))

    def release(self, *numbers):
        for number in numbers:
            self.released[number].set()


class Place:
    def __init__(self, script, number):
        self.script, self.number = script, number

    async def step(self):
        await self.script.released[self.number].wait()
        self.script.made[self.number] += 1
        return Step(b"%d" % self.number, self.script.places[self.number + 1], ["frame"])


class Taken:
    def __await__(self):
        return iter(())


class Client:
    def __init__(self):
        self.heard, self.room = b"", None

    def send(self, message):
        self.heard += message["body"]
        return self.room if self.room and not self.room.done() else Taken()


async def test_a_client_that_stalls_holds_up_nobody_misses_nothing_and_rejoins():
    script, quick, slow = Script(), Client(), Client()
    async with script.follow(quick), script.follow(slow):
        await until(lambda: slow.heard)
        slow.room = asyncio.get_running_loop().create_future()
        script.release(0, 1, 2)
        await until(lambda: quick.heard == b">012")
        assert slow.heard == b">0"
        slow.room.set_result(None)
        await until(lambda: slow.heard == b">012")
        script.release(3)
        await until(lambda: quick.heard == slow.heard == b">0123")
    assert (script.made, script.sent) == ({0: 1, 1: 2, 2: 2, 3: 1}, {"frame": 8})


async def test_one_who_leaves_is_sent_no_more_and_the_last_leaves_no_task():
    script, stays, leaves, tasks = Script(), Client(), Client(), asyncio.all_tasks()
    async with script.follow(stays):
        async with script.follow(leaves):
            await until(lambda: leaves.heard)
        script.release(0)
        await until(lambda: stays.heard == b">0")
    assert leaves.heard == b">"
    assert await until(lambda: asyncio.all_tasks() <= tasks)


async def test_a_failure_to_make_frames_ends_each_stream_that_waited_for_them():
    script = Script()
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(script.follow(Client(), start=8)) for _ in range(2)]
        script.release(8)  # the script has no place after it
        for stream in streams:
            with pytest.raises(IndexError):
                await stream
