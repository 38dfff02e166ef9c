"""How long the commands take to start: from the launch of the process to its first useful answer."""

import time
from statistics import median

from ledgerfold.indexer.simulator import Chain, Simulator, xdr
from tests.bench import rig
from tests.processes import Commands

HELP_SECONDS, API_SECONDS = 0.3, 1.5


def to_help(commands):
    began = time.perf_counter()
    assert commands.run("--help").code == 0
    return time.perf_counter() - began


def to_serving(commands, *arguments):
    """Until the status is answered, which takes the database."""
    began = time.perf_counter()
    process = commands.start(*arguments)
    process.until(lambda: commands.get("/api/v1/status"))
    elapsed = time.perf_counter() - began
    assert process.stop() == 0, process.stderr
    return elapsed


def to_tour(commands):
    began = time.perf_counter()
    demo = commands.start("demo")
    demo.until(lambda: "Open the console" in demo.stdout)
    elapsed = time.perf_counter() - began
    assert demo.stop() == 0, demo.stderr
    return elapsed


def run(postgres, report, options):
    def seconds(measure, *arguments):
        measure(*arguments)  # compiles the modules
        return median(measure(*arguments) for _ in range(options.runs))

    both = "run", "--watch", f"{xdr.contract(1)}=token"
    with (
        Simulator(Chain()) as node,
        rig.fresh_bench(postgres, SOROBAN_RPC_URL=node.url) as (external, _),
        Commands(SOROBAN_RPC_URL=node.url) as embedded,
    ):
        for commands in (external, embedded):
            assert commands.run("migrate").code == 0
        report.figure("Start-up", "median seconds")
        report.ratio("--help", seconds(to_help, external), at_most=HELP_SECONDS)
        report.ratio("api, with DATABASE_URL", seconds(to_serving, external, "api"), at_most=API_SECONDS)
        report.ratio("run, with DATABASE_URL", seconds(to_serving, external, *both))
        report.ratio("api, starting an embedded cluster", seconds(to_serving, embedded, "api"))
        report.ratio("run, starting an embedded cluster", seconds(to_serving, embedded, *both))
        report.ratio("demo, until it names the console", seconds(to_tour, embedded))
