"""Real processes, and an OTLP collector on loopback."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import psycopg
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ledgerfold.indexer.simulator import Fault
from tests.api.serving import transfer
from tests.dao import signing

TRACE, PARENT = "ab" * 16, "cd" * 8
MODELS = "/api/v1/models/{rest}"


def attributes(of):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in of.attributes}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.path, self.headers, self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Collector(ThreadingHTTPServer):
    """It takes any POST, so it serves as a webhook too."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.posts, self.url = [], f"http://127.0.0.1:{self.server_port}"

    @property
    def exports(self):
        return [body for path, _, body in self.posts if path == "/v1/traces"]

    @property
    def resources(self):
        return [each for body in self.exports for each in ExportTraceServiceRequest.FromString(body).resource_spans]

    @property
    def spans(self):
        return [span for each in self.resources for scope in each.scope_spans for span in scope.spans]

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def under(self, parents):
        ids = {parent.span_id for parent in parents}
        return {span.name for span in self.spans if span.parent_span_id in ids}


@pytest.fixture
def collector(ledgerfold):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        ledgerfold.variables |= {"OTEL_ENABLED": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": server.url}
        ledgerfold.variables |= {"OTEL_BSP_SCHEDULE_DELAY": 600_000}  # so that what arrives was flushed at exit
        yield server
        server.shutdown()


def caught_up(ledgerfold, chain):
    return lambda: (ledgerfold.get("/ready") or {}).get("lastIndexedLedger") == chain.latest


def test_both_halves_of_run_trace_their_work_and_not_their_waiting(ledgerfold, collector, history, chain, node):
    (ledgerfold.folder / ".env").write_text("OTEL_SERVICE_NAME=books\nOTEL_EXPORTER_OTLP_HEADERS=x-key=open\n")
    running = ledgerfold.start("run", "--watch", "all=token")
    running.until(caught_up(ledgerfold, chain))
    with httpx.Client(base_url=ledgerfold.url, trust_env=False) as client:
        for _ in range(2):
            traced = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
            client.get(f"/api/v1/models/token/movements?contract={history.contract}", headers=traced)
        client.get("/nowhere")
        with client.stream("GET", "/api/v1/events/stream") as stream:
            lines = stream.iter_lines()
            for _ in range(3):
                transfer(chain)
                chain.close()
                next(line for line in lines if line.startswith("data:") and "topicsXdr" in line)
    polls = node.calls["getEvents"]
    chain.close(2)
    running.until(caught_up(ledgerfold, chain))
    running.until(lambda: node.calls["getEvents"] > polls + 10)
    pids = {child.pid for child in running.children()}
    assert running.stop() == 0

    resources = [attributes(each.resource) for each in collector.resources]
    assert {(each["service.name"], each["process.pid"]) for each in resources} == {("books", pid) for pid in pids}
    assert {headers["x-key"] for _, headers, _ in collector.posts} == {"open"}
    roots = {span.name for span in collector.spans if not span.parent_span_id}
    assert roots - {"write", "getLedgers"} == {"fetch", "append", "fold", "commit", "GET", "GET /api/v1/events/stream"}
    assert len(collector.named("getEvents")) < polls
    assert len(collector.named("fetch")) == len(collector.named("append")) == 4
    assert "getEvents" in collector.under(collector.named("fetch"))
    assert "insert" in collector.under(collector.named("append")) & collector.under(collector.named("commit"))
    for name in ("append", "fold"):
        assert sum(attributes(each)["ledgerfold.events"] for each in collector.named(name)) == history.transfers + 3
    reads = collector.named(f"GET {MODELS}")
    assert [(each.trace_id.hex(), each.parent_span_id.hex()) for each in reads] == [(TRACE, PARENT)] * 2
    assert [attributes(each)["http.response.status_code"] for each in reads] == [200, 200]
    statements = [
        attributes(each)["db.statement"] for each in collector.named("select") if each.trace_id.hex() == TRACE
    ]
    assert any('"movements"' in each for each in statements)
    [opening] = collector.named("GET /api/v1/events/stream")
    queries = [each for each in collector.spans if each.parent_span_id == opening.span_id]
    assert [each for each in queries if each.start_time_unix_nano > opening.end_time_unix_nano] == []
    assert running.logged("ignored_settings") == []


def test_no_secret_reaches_a_span_and_no_trace_reaches_a_third_party(ledgerfold, collector, chain, node, database_url):
    password = conninfo_to_dict(database_url).get("password") or "hush-database"
    (ledgerfold.folder / "ledgerfold.toml").write_text(
        f'[[webhooks]]\nname = "out"\nurl = "{collector.url}/hush-hook"\nsecret_env = "HOOK"\nfrom_ledger = 1\n'
    )
    ledgerfold.variables |= {
        "DATABASE_URL": make_conninfo(database_url, password=password),
        "SOROBAN_RPC_URL": f"http://hush-user:hush-password@127.0.0.1:{node.port}/hush-path?key=hush-query",
        "STELLAR_RPC_HEADERS": "X-Api-Key: hush-header",
        "HOOK": "whsec_" + "hush" * 8,
        "POLL_MAX_BACKOFF_MS": 20,
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{collector.url}/v1/traces",
        "OTEL_EXPORTER_OTLP_HEADERS": "a malformed hush-collector",
    }
    for fault in (Fault.UNAVAILABLE, Fault.CRASH, Fault.DISCONNECT):
        node.fail(fault)
    worker, api = ledgerfold.start("worker", "--watch", "all=token"), ledgerfold.start("api")
    worker.until(caught_up(ledgerfold, chain))
    worker.until(lambda: collector.posts)
    with psycopg.connect(database_url) as connection:
        connection.execute("alter table ledgerfold.markets rename to hush")
    headers = {"authorization": "Bearer hush-key", "cookie": "hush", "user-agent": "hush"}
    for method, path in (("GET", "/api/v1/protocol/hush?key=hush"), ("GET", "/hush"), ("HUSH", "/")):
        httpx.request(method, ledgerfold.url + path, headers=headers, trust_env=False)
    assert (worker.stop(), api.stop()) == (0, 0)

    assert {attributes(each.resource)["service.name"] for each in collector.resources} == {"ledgerfold"}
    errors = [attributes(span) for span in collector.spans if span.status.code == span.status.STATUS_CODE_ERROR]
    assert {each["error.type"].rpartition(".")[2] for each in errors if "error.type" in each} >= {
        "RpcError",
        "UndefinedTable",
        "500",
    }
    assert [attributes(each)["http.request.method"] for each in collector.named("HTTP")] == ["_OTHER"]
    assert [span.name for span in collector.spans if span.events or span.status.message] == []
    assert b"hush" not in b"".join(collector.exports).lower()
    assert "hush" not in worker.stderr
    sent = [*(each.headers for each in node.requests), *(h for path, h, _ in collector.posts if path == "/hush-hook")]
    assert {name.lower() for each in sent for name in each} & {"traceparent", "tracestate", "baggage"} == set()


def test_a_dao_query_is_traced_without_what_was_asked(ledgerfold, collector, chain):
    signing.join(chain, address := signing.ANA.address)
    chain.close()
    running = ledgerfold.start("run", "--watch", f"{signing.DAO}=dao")
    running.until(lambda: ledgerfold.get(f"/api/members/{address}"))
    assert running.stop() == 0
    assert any("%(asked)s" in attributes(each)["db.statement"] for each in collector.named("select"))
    assert address.encode() not in b"".join(collector.exports)


def test_a_collector_that_never_answers_holds_up_neither_work_nor_exit(ledgerfold, collector, chain):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        running = ledgerfold.start(
            *("worker", "--watch", "all=token"),
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT=600,
            OTEL_BSP_SCHEDULE_DELAY=10,
        )
        silent.settimeout(60)
        with silent.accept()[0]:
            transfer(chain)
            chain.close()
            running.until(lambda: sum(line["events"] for line in running.logged("append")) == 301)
            assert running.stop() == 0


@pytest.fixture
def without_the_extra(ledgerfold, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['opentelemetry'] = None\n")
    ledgerfold.variables["PYTHONPATH"] = tmp_path


def test_the_extra_is_needed_only_when_traces_are_on(ledgerfold, collector, without_the_extra, chain):
    running = ledgerfold.start("run", "--watch", "all=token", OTEL_ENABLED="false")
    running.until(caught_up(ledgerfold, chain))
    refused = ledgerfold.run("api")
    assert refused.code == 1
    assert "Run `pip install 'ledgerfold[otel]'`, or turn OTEL_ENABLED off." in refused.stderr


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "An OTEL_* variable is wrong: max_queue_size"),
    ],
)
def test_a_wrong_variable_is_named(ledgerfold, collector, variable, value, said):
    refused = ledgerfold.run("api", **{variable: value})
    assert (refused.code, said in refused.stderr) == (1, True)
