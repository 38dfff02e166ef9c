"""One seed, on a database of its own."""

import asyncio
import logging
import traceback
from contextlib import nullcontext

import structlog

from ledgerfold.scripts.fixtures import empty_database
from tests.soak.casts import Processes, Threads
from tests.soak.sabotage import SABOTAGES
from tests.soak.simulation import Simulation

CASTS = {"threads": Threads, "processes": Processes}


def failure_of(postgres, cast, seed, *, sabotage=None, quiet=False):
    """What went wrong and how to repeat it, or None."""
    if quiet:
        logging.disable()
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    try:
        with empty_database(postgres) as url, SABOTAGES.get(sabotage, nullcontext)():
            asyncio.run(Simulation(seed, url, CASTS[cast]).run())
    except Exception:
        return f'{traceback.format_exc(-3)}Repeat it with: make soak ARGS="--only {cast} --first {seed} --seeds 1"\n'
    return None
