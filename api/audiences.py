"""Stream clients that are at the same place form an audience: one task makes its frames and hands them to all.

Nothing is queued for a client. One whose socket is full leaves its audience, and goes on from its own place when there
is room. So it holds a chunk or two and delays nobody, and it joins the others again where it catches up.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, Protocol

from ledgerfold.api.asgi import Message, Send


class Place(Hashable, Protocol):
    """All that decides what a client is sent from here on."""

    async def step(self) -> "Step":
        """Waits until there is something to send, or a reason to move."""


class Step(NamedTuple):
    frames: bytes
    to: Place
    events: Sequence[str] = ()  # the names to count these frames under

    @property
    def message(self) -> Message:
        return {"type": "http.response.body", "body": self.frames, "more_body": True}


@dataclass(eq=False, slots=True)
class _Client:
    send: Send
    place: Place
    stalled: asyncio.Future[Awaitable[None]]  # resolves to a send that has to wait for room


class _Audience(NamedTuple):
    clients: set[_Client]
    leader: asyncio.Task[None]


class Audiences:
    def __init__(self, frames_sent: Counter[str]) -> None:
        self._frames_sent = frames_sent
        self._at: dict[Place, _Audience] = {}

    async def follow(self, opening: Step, send: Send) -> NoReturn:
        """`send` is Granian's own. It takes a message when it is called, and returns a future only if it cannot."""
        self._count(opening, 1)
        await send(opening.message)
        place = opening.to
        while True:
            client = _Client(send, place, asyncio.get_running_loop().create_future())
            self._join(place, {client})
            try:
                sending = await client.stalled
            finally:
                self._leave(client)
            await sending
            place = client.place

    def _join(self, place: Place, clients: set[_Client]) -> None:
        if place in self._at:
            self._at[place].clients.update(clients)
        elif clients:
            self._at[place] = _Audience(clients, asyncio.create_task(self._lead(place, clients)))

    def _leave(self, client: _Client) -> None:
        if audience := self._at.get(client.place):
            audience.clients.discard(client)
            if not audience.clients:
                self._at.pop(client.place).leader.cancel()

    async def _lead(self, place: Place, clients: set[_Client]) -> None:
        step: Step | Exception
        try:
            step = await place.step()
        except Exception as error:
            step = error
        if not clients:  # the connection pool can lose a cancellation
            return
        del self._at[place]
        if isinstance(step, Exception):
            for client in clients:
                if not client.stalled.done():
                    client.stalled.set_exception(step)
        else:
            self._count(step, len(clients))
            self._join(step.to, _deliver(step, clients))

    def _count(self, step: Step, clients: int) -> None:
        for event in step.events:
            self._frames_sent[event] += clients


def _deliver(step: Step, clients: set[_Client]) -> set[_Client]:
    """Returns those who kept up. It wakes no task and allocates nothing that lasts, so no collection interrupts it."""
    frames, message, place = step.frames, step.message, step.to
    in_step = set()
    for client in clients:
        client.place = place
        if not (frames and asyncio.isfuture(sending := client.send(message))):
            in_step.add(client)
        elif not client.stalled.done():
            client.stalled.set_result(sending)
    return in_step
