"""How soon stream clients hear of a change. Every setting is its default, the limits too.

A frame's time is the kernel's, taken when it reached the client's socket. So the clients sleep while the server sends.
"""

import resource
import select
import socket
import struct
import sys
import time
from contextlib import ExitStack, contextmanager
from ipaddress import IPv4Address
from random import Random
from statistics import median

from ledgerfold.api.settings import ApiSettings
from ledgerfold.indexer.simulator import Chain, Simulator, xdr
from ledgerfold.indexer.simulator.dao import DaoActivity, DaoHistory, membership
from tests.bench import dao, rig

CLIENTS, HELD = 5_000, 10_000
REFERENCE_MS, REFERENCE_COPY = 65, 220_000  # ourdao-backend's method, and a bare COPY's rate when that was timed
VISIBLE_TO_FRAME = 0.6  # the most seconds, as a median
LEDGER_SECONDS = (4.5, 6.5)  # from one ledger to the next
COMMITS, LEDGERS = 2, 3  # timed for each of --runs

DAO = xdr.contract(0)
CHANGES, EVENTS = "/api/stream", "/api/v1/events/stream"
SOURCES = {CHANGES: "checkpoints", EVENTS: "coverage"}  # the table that a stream's commit writes

_SO_TIMESTAMPNS = 35
_TIMESPEC = struct.Struct("ll")


class Clients(ExitStack):
    """Open streams, with no more from one address than the server allows."""

    def __init__(self, port, path, count):
        super().__init__()
        self.sockets = []
        for number in range(count):
            source = IPv4Address("127.0.1.0") + number // ApiSettings().max_streams_per_ip
            client = self.enter_context(socket.create_connection(("127.0.0.1", port), 30, (str(source), 0)))
            client.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
            self.sockets.append(client)
        self.last_arrival(b"HTTP/1.1 200", b"\n\n")

    def last_arrival(self, *texts):
        """When the last client had been sent all of these texts."""
        select.select([self.sockets[0]], [], [], 30)
        time.sleep(len(self.sockets) / 10_000)  # reading now would take a core from the server
        return max(_arrival(client, texts) for client in self.sockets)


def _arrival(client, texts):
    heard = b""
    while not all(text in heard for text in texts):
        data, stamps, _, _ = client.recvmsg(65536, socket.CMSG_SPACE(_TIMESPEC.size))
        assert data, f"the server hung up after {heard}"
        heard += data
    # The kernel takes a moment to start stamping. The time of reading can only be later.
    seconds, nanoseconds = _TIMESPEC.unpack(stamps[0][2]) if stamps else (time.time(), 0)
    return seconds + nanoseconds / 1e9


class Network:
    """A DAO on a simulated node, with a worker and an API that follow it."""

    def __init__(self, bench, simulator):
        self._bench, self.simulator, self._chain = bench, simulator, simulator.chain
        self._chain.close(100)  # near the node's floor, the poller checks each page with a second call
        self._dao = DaoActivity(self._chain, DAO).dao
        self._chain.close()
        self.worker = bench.commands.start("worker", "--watch", f"{DAO}=dao", SOROBAN_RPC_URL=simulator.url)
        self.worker.until(lambda: bench.has_folded(self._chain.latest))
        self.api = bench.commands.start("api")
        self.api.until(lambda: bench.commands.get("/ready"))
        # A deferred trigger fires as the commit begins, so the figures include the commit's own flush.
        bench.database.execute("""
            create table public.commits (source text, at timestamptz);
            create function public.stamp() returns trigger language plpgsql
                as 'begin insert into public.commits values (tg_table_name, clock_timestamp()); return null; end'""")
        for table in SOURCES.values():
            bench.database.execute(f"""create constraint trigger stamp after insert or update on ledgerfold.{table}
                                       initially deferred for each row execute function public.stamp()""")

    def clients(self, path, count):
        self.api.until(lambda: self._bench.commands.get("/api/stats")["connectedStreams"] == 0)
        return Clients(self._bench.commands.variables["PORT"], path, count)

    def close_ledger(self):
        """Returns a text that either stream's frame will hold."""
        membership.stake(self._dao, xdr.account(0), 1)
        return b'"ledger":%d' % self._chain.close()

    def fan_out(self, path, clients):
        """Milliseconds from a commit to the last client."""
        self._bench.database.execute("truncate public.commits")
        arrived = clients.last_arrival(self.close_ledger())
        query = "select min(at) from public.commits where source = %s"
        return 1000 * (arrived - self._bench.database.execute(query, [SOURCES[path]]).fetchone()[0].timestamp())


@contextmanager
def network_of(bench):
    with Simulator(Chain()) as simulator:
        yield Network(bench, simulator)


def copy_rate(bench):
    played = DaoHistory(50_000).played()
    return played.published.total() / dao.bare_copy(bench, played.chain)


def bare_sends(count):
    """Milliseconds for one thread to write a frame to each of as many sockets, and do nothing else."""
    with ExitStack() as stack:
        listener, served = stack.enter_context(socket.create_server(("127.0.0.1", 0))), []
        for _ in range(count):
            stack.enter_context(socket.create_connection(listener.getsockname()))
            served.append(stack.enter_context(listener.accept()[0]))
            served[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        frame, timings = bytes(200), []
        for _ in range(5):
            time.sleep(0.1)
            began = time.perf_counter()
            for each in served:
                each.send(frame)
            timings.append(1000 * (time.perf_counter() - began))
        return median(timings)


def visible_to_frame(network, ledgers):
    """Median seconds from a ledger's close to its frame on the change stream, and calls a second to the node."""
    random, delays = Random(0), []
    with network.clients(CHANGES, 1) as client:
        began = closed = time.time()
        calls = network.simulator.calls.total()
        for _ in range(ledgers):
            time.sleep(max(0, closed + random.uniform(*LEDGER_SECONDS) - time.time()))
            closed = time.time()
            delays.append(client.last_arrival(network.close_ledger()) - closed)
    return median(delays), (network.simulator.calls.total() - calls) / (time.time() - began)


def run(postgres, report, options):
    if sys.platform != "linux":
        return report.figure("Streams", "not measured: it needs Linux's receive times and loopback addresses")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with rig.fresh_bench(postgres) as bench:
        copy, target = copy_rate(bench), REFERENCE_MS / 2
        scaled = round(target * REFERENCE_COPY / copy, 1)
        report.figure(f"Target, and scaled to a bare COPY's {copy:,.0f}/s", f"{target} ms, {scaled} ms")
        report.figure(f"A bare send to each of {CLIENTS:,} sockets", f"{bare_sends(CLIENTS):.1f} ms")
        with network_of(bench) as network:
            delay, calls = visible_to_frame(network, LEDGERS * options.runs)
            report.ratio("Seconds from a ledger at the RPC to its frame", delay, at_most=VISIBLE_TO_FRAME)
            report.ratio("Calls a second to the RPC meanwhile", calls)
            for path in SOURCES:
                with network.clients(path, CLIENTS) as clients:
                    last = median(network.fan_out(path, clients) for _ in range(COMMITS * options.runs))
                report.ratio(f"Ms, commit to last of {CLIENTS:,}: {path}", last, at_most=scaled)
            with network.clients(CHANGES, HELD) as clients:
                report.figure(
                    f"{HELD:,} clients held, and each sent a commit in", f"{network.fan_out(CHANGES, clients):.0f} ms"
                )
    return None
