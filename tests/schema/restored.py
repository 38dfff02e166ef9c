"""Serving a release's dump, and the chain that it stopped on."""

from contextlib import asynccontextmanager

from ledgerfold.indexer.simulator import Chain
from ledgerfold.scripts.watches import BUILT_IN
from tests.api.archived import AUDITOR, KEYS
from tests.api.serving import serving, transfer
from tests.dao.signing import ANA

FORK = 1200  # the last ledger that the two chains of every dump share
SIGNED = "/api/admin/audit-log"


def fork(chain):
    with chain.lock:
        chain.fork(after=FORK)
        for amount in (100, 200):  # the second is past the log's end, and makes a worker look back
            transfer(chain, amount=amount)
            chain.close()


def last_chain():
    """It has the hashes of the dump's chain, and its events from the fork on."""
    chain = Chain(protocol=28)
    chain.close(FORK + 1 - chain.latest)
    fork(chain)
    return chain


@asynccontextmanager
async def serving_all(conninfo, **settings):
    async with serving(conninfo, list(BUILT_IN.values()), keys=KEYS, operators=(ANA.address,), **settings) as api:
        await api.until_migrated()
        yield api


async def ask(api, path):
    response = await (ANA.send(api, "GET", path) if path == SIGNED else api.get(path, headers=AUDITOR))
    assert response.status_code == 200, f"{path}: {response.text}"
    return response.json()


async def assert_answers(api, groups):
    for answers in groups.values():
        for path, recorded in answers.items():
            assert _as_far_as(recorded, await ask(api, path)) == recorded, path


def _as_far_as(recorded, answer):
    """Without the keys that a later release has added."""
    if isinstance(recorded, dict) and isinstance(answer, dict):
        return {key: _as_far_as(recorded[key], value) for key, value in answer.items() if key in recorded}
    if isinstance(recorded, list) and isinstance(answer, list) and len(recorded) == len(answer):
        return list(map(_as_far_as, recorded, answer))
    return answer
