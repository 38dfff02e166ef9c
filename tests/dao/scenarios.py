"""The worked histories of every generation, with the rows that each must give."""

import json
from datetime import datetime
from itertools import groupby
from operator import itemgetter

from ledgerfold.indexer.simulator import Chain
from tests.indexing import SHARED

_FILE = SHARED / "data/dao-scenarios.json"
SCENARIOS = json.loads(_FILE.read_text())["scenarios"] if _FILE.exists() else []


def chain_of(scenarios):
    """One chain, on which each contract plays its scenario."""
    events = [event | {"contract": contract} for contract, each in scenarios.items() for event in each["events"]]
    events.sort(key=itemgetter("ledger"))
    chain = Chain(events[0]["ledger"] - 1, retention=10**7)
    for ledger, closing in groupby(events, itemgetter("ledger")):
        if ledger > chain.latest + 1:
            chain.close(ledger - chain.latest - 1)
        last_call = None
        for event in closing:
            call = event["contract"], event["tx"]
            chain.emit(event["contract"], event["topic_xdr"], event["value_xdr"], same_operation=call == last_call)
            last_call = call
        chain.close(at=int(datetime.fromisoformat(event["closed_at"]).timestamp()))
    return chain
