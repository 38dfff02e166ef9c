"""A small projection whose events say what its handlers should do."""

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import Data, Event, Number, Projection, Row, Rows, Topic, event, table

CONTRACT = xdr.contract(1)


@table("counters", key="name", indexes=["successor"])
class Counter(Row):
    name: str
    total: Number = 0
    successor: str | None = None


@event("step", data=Data.VEC)
class Step(Event):
    name: Topic[str]
    action: str
    amount: int
    other: str


def step(event: Step, counters: Rows[Counter]) -> None:
    match event.action:
        case "add":
            counters[event.name].total += event.amount
        case "replace":
            counters.add(Counter(event.name, event.amount))
        case "delete":
            del counters[event.name]
        case "link":
            counters[event.name].successor = event.other
        case "pass_on":  # which row it needs is known only once another has been read
            counters[counters[event.name].successor].total += event.amount
        case "raise":
            counters[event.name].total += event.amount
            raise ValueError(f"refused {event.other}")
        case "rename":
            counters[event.name].name = event.other
        case "halve":
            counters[event.name].total /= 2
        case "nul":
            counters[event.name].successor = "\0"


def tally(version=1, handler=step, **options):
    projection = Projection("tally", version=version, **options)
    projection.on(handler)
    return projection


def emit(chain, name, action="add", amount=1, other="", contract=CONTRACT):
    data = xdr.vec(xdr.symbol(action), xdr.i128(amount), xdr.string(other))
    return chain.emit(contract, [xdr.symbol("step"), xdr.string(name)], data)
