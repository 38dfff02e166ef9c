"""A factory projection that writes down the order in which it was given its events."""

from ledgerfold.indexer.simulator import xdr
from ledgerfold.readmodel import Child, Event, Number, Projection, Row, Rows, Topic, event, table, watch

FACTORY = xdr.contract(1)


@table("heard", key="number")
class Heard(Row):
    number: Number  # row 0 counts the others
    word: str = ""
    count: Number = 0


@event("say")
class Say(Event):
    word: Topic[str]
    child: str


def said(event: Say, heard: Rows[Heard], children: Rows[Child]) -> None:
    heard[0].count += 1
    heard.add(Heard(heard[0].count, event.word))
    if event.word == "forget":
        del children[event.child]
    elif event.child:
        watch(children, event.child)


def nursery(**options):
    projection = Projection("nursery", version=1, **options)
    projection.on(said)
    return projection


def say(chain, contract, word, child=""):
    return chain.emit(contract, [xdr.symbol("say"), xdr.string(word)], xdr.string(child))


def words(rows):
    return [row.word for row in rows[1:]]
