"""Reading and checking recorded events, in the shape that getEvents returns them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from os import PathLike
from typing import Annotated, Any, NamedTuple

import msgspec

from ledgerfold.indexer.simulator.events import Heading
from ledgerfold.indexer.stellar.position import is_position, ledger_of
from ledgerfold.schema.errors import LedgerfoldError


class _Required(Heading, kw_only=True):
    ledger: int
    ledger_closed_at: Annotated[datetime, msgspec.Meta(tz=True)]


class Recorded(NamedTuple):
    ledger: int
    closed_at: int
    contract: str
    event: dict[str, Any]


def read_lines(path: str | PathLike[str]) -> Iterator[tuple[str, Any]]:
    """Each line's JSON, with the words that name its place in an error."""
    try:
        with open(path, encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    place = f"Line {number} of {path}"
                    yield place, msgspec.json.decode(line)
    except (OSError, UnicodeDecodeError) as error:
        raise LedgerfoldError(f"Cannot read {path}: {error}. Give a UTF-8 file of one JSON event a line.") from error
    except msgspec.DecodeError as error:
        raise LedgerfoldError(f"{place} is not JSON: {error}. Put one whole event on each line.") from error


def checked(events: Iterable[tuple[str, Mapping[str, Any]]], network: str | None) -> Iterator[Recorded]:
    """The events of one network, without their annotations. There is at least one."""
    networks: set[str] = set()
    last = ""
    for place, event in events:
        try:
            required = msgspec.convert(event, _Required)
        except msgspec.ValidationError as error:
            raise LedgerfoldError(f"{place} is not a getEvents event: {error}. Correct or remove it.") from error
        if "_network" in event:
            networks.add(str(event["_network"]))
        if network is None and len(networks) > 1:
            raise LedgerfoldError(f"{place} mixes the networks {sorted(networks)}. Choose one with `network=`.")
        if network not in (None, event.get("_network", network)):
            continue
        if not is_position(required.id) or ledger_of(required.id) != required.ledger:
            raise LedgerfoldError(
                f"{place} has the id {required.id!r}, which is not an event id of its ledger, {required.ledger}. "
                "Correct or remove it."
            )
        if required.id <= last:
            raise LedgerfoldError(
                f"{place} is out of order: {required.id} follows {last}. Sort by id, with no repeats."
            )
        last = required.id
        served = {key: value for key, value in event.items() if not key.startswith("_")}
        yield Recorded(required.ledger, int(required.ledger_closed_at.timestamp()), required.contract_id, served)
    if not last:
        hint = f"Choose a network from {sorted(networks)}." if networks else "Give at least one."
        raise LedgerfoldError(f"There are no recorded events to serve. {hint}")
