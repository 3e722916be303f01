"""Both transports, with the real store behind them. One module, because it starts the receivers once."""

import gzip
import json
import os
import resource
import signal
import socket
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import urllib3
from google.rpc.status_pb2 import Status
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from spinwatch_collector.inputs import limits
from spinwatch_collector.service.server.otlp import JSON, PROTOBUF
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from tests.collector.balloons import BALLOONS
from tests.collector.spans import CHAT, START_NS, TOOL, TRACE, as_json, as_protobuf, call, wire_span
from tests.harness import CORPUS, wait_for

SPEC = CORPUS / "otlp-spec"
EXPORTERS = {
    "http": lambda to: HttpExporter(f"{to.url}/v1/traces", timeout=120),
    "http-gzip": lambda to: HttpExporter(f"{to.url}/v1/traces", timeout=120, compression=Compression.Gzip),
    "grpc": lambda to: GrpcExporter(f"127.0.0.1:{to.grpc_port}", insecure=True, timeout=120),
    "grpc-gzip": lambda to: GrpcExporter(
        f"127.0.0.1:{to.grpc_port}", insecure=True, timeout=120, compression=grpc.Compression.Gzip
    ),
}


def stored(store):
    return store.column("SELECT count() FROM spans")[0]


def rpc(collector, body, service="trace.v1.TraceService", **options):
    with grpc.insecure_channel(f"127.0.0.1:{collector.grpc_port}") as channel:
        return channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")(body, timeout=120, **options)


def rpc_error(collector, body, **options):
    with pytest.raises(grpc.RpcError) as error:
        rpc(collector, body, **options)
    return error.value


def fail_once(collector, table):
    failures = [OSError("No space left on device")]

    def before_insert(inserting):
        if inserting == table and failures:
            raise failures.pop()

    collector.current.before_insert = before_insert


def saying(trace, *texts):
    messages = json.dumps([{"role": "user", "content": text} for text in texts])
    return as_protobuf(wire_span(CHAT | {"gen_ai.input.messages": messages}, traceId=trace * 16))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_real_exporter_retries_through_a_failure_and_its_span_is_stored(collector, store, exporter):
    fail_once(collector, "span_rows")
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(EXPORTERS[exporter](collector)))
    provider.get_tracer("tests").start_span("chat", attributes=call(input=1000, output=100)).end()
    provider.shutdown()
    [span] = store.rows(dict, "SELECT run_id, cost_usd FROM spans")
    assert span["cost_usd"] == pytest.approx(0.0035)
    assert collector.touched == {span["run_id"]}
    assert +collector.ingest.counters == {"accepted_spans": 1, "refused_requests": 1}


def test_the_reply_is_in_the_encoding_of_the_request(collector, store):
    binary = collector.post(as_protobuf(wire_span()))
    text = collector.post(as_json(wire_span()), "application/json; charset=utf-8")
    assert (binary.status, binary.headers["content-type"], binary.data) == (200, PROTOBUF, b"")
    assert (text.status, text.headers["content-type"], text.json()) == (200, JSON, {})
    assert stored(store) == 2


@pytest.mark.parametrize("count", [25, "25"])
def test_an_integer_is_read_from_a_number_or_a_string(collector, store, count):
    span = wire_span()
    span["attributes"].append({"key": "gen_ai.usage.input_tokens", "value": {"intValue": count}})
    collector.post(as_json(span), JSON)
    assert store.column("SELECT input_tokens FROM spans") == [25]


def test_a_span_delivered_again_is_one_row_and_one_cost(collector, store):
    span = wire_span(call(input=1000, output=100))
    for _ in range(3):
        collector.post(as_protobuf(span, span))
        analyse_runs(store, [TRACE], AnalysisSettings())
    assert stored(store) == 1
    assert store.column("SELECT cost_usd FROM runs") == [pytest.approx(0.0035)]


def test_half_an_emoji_is_replaced_and_every_span_kept(collector, store):
    def spans(text):
        not_a_number = {"attributes": [{"key": "score", "value": {"doubleValue": "NaN"}}]}
        return wire_span(TOOL | {"gen_ai.tool.call.result": text}), wire_span() | not_a_number

    assert collector.post(as_json(*spans("cut \ud83e")).replace(b'"NaN"', b"NaN"), JSON).json() == {}
    assert collector.post(as_protobuf(*spans("cut ???")).replace(b"???", b"\xed\xa0\xbe")).data == b""
    assert stored(store) == 4
    assert store.column("SELECT startsWith(output, 'cut \ufffd') FROM spans WHERE kind = 'tool'") == [1, 1]


def test_a_partial_success_counts_and_explains_the_rejected(collector, store):
    body = as_protobuf(wire_span(), wire_span(name="broken", traceId=""))
    for reply in (collector.post(body).data, rpc(collector, body)):
        partly = ExportTraceServiceResponse.FromString(reply).partial_success
        assert partly.rejected_spans == 1
        assert "'broken' needs a trace id" in partly.error_message
    assert stored(store) == 1
    assert collector.ingest.counters["rejected_spans"] == 2


def test_an_empty_request_succeeds(collector):
    assert (collector.post(b"").status, collector.post(b"{}", JSON).status, rpc(collector, b"")) == (200, 200, b"")


def test_logs_and_metrics_are_dropped_with_a_warning(collector):
    assert "traces only" in collector.post(b"{}", JSON, "metrics").json()["partialSuccess"]["errorMessage"]
    for reply in (collector.post(b"", path="logs").data, rpc(collector, b"", "logs.v1.LogsService")):
        assert "traces only" in ExportLogsServiceResponse.FromString(reply).partial_success.error_message


@pytest.mark.skipif(not SPEC.is_dir(), reason="the corpus is not beside the repository")
def test_the_protocols_own_examples_are_accepted(collector, store):
    for name, path in {"trace": "traces", "logs": "logs", "events": "logs", "metrics": "metrics"}.items():
        assert collector.post((SPEC / f"{name}.json").read_bytes(), JSON, path).status == 200
    assert stored(store) == 1


def test_a_bad_request_gets_a_status_that_names_the_cause(collector):
    undecodable = collector.post(b"\xff\xff")
    assert undecodable.status == 400
    assert "Not an OTLP trace request" in Status.FromString(undecodable.data).message
    assert rpc_error(collector, b"\xff\xff").code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "gzip" in collector.post(b"{}", JSON, content_encoding="gzip").json()["message"]
    assert collector.post(b"{}", "text/plain").status == 415
    assert collector.post(b"{}", JSON, content_encoding="br").status == 415
    assert urllib3.request("GET", f"{collector.url}/v1/traces").status == 405


def test_grpc_checks_the_token_for_every_signal(collector):
    for service in ("trace.v1.TraceService", "metrics.v1.MetricsService"):
        error = rpc_error(collector, b"", service=service, metadata=[("authorization", "wrong")])
        assert error.code() == grpc.StatusCode.UNAUTHENTICATED


def test_an_oversized_request_is_refused_however_it_comes(collector, caplog):
    body = bytes(limits.REQUEST_BYTES + 1)
    assert collector.post(body).status == 413
    assert collector.post(iter([body])).status == 413  # chunked, with no length to go by
    zipped = collector.post(gzip.compress(body, 1), JSON, content_encoding="gzip")
    assert (zipped.status, "after decompression" in zipped.json()["message"]) == (413, True)
    for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
        error = rpc_error(collector, body, compression=compression)
        assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert not error.trailing_metadata()  # with RetryInfo it would be sent again
    assert rpc(collector, b"") == b""
    assert not caplog.records


def test_a_sender_that_writes_its_whole_body_before_it_reads_gets_the_refusal(collector):
    request = urllib.request.Request(
        f"{collector.url}/v1/traces", bytes(limits.REQUEST_BYTES + 1), {"content-type": PROTOBUF}
    )
    with pytest.raises(urllib.error.HTTPError) as refusal:  # it asks for the connection to be closed
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)
    with refusal.value as reply:
        assert reply.status == 413 and b"over 64 MiB" in reply.read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
def test_only_one_worker_may_grow_large_and_what_outgrows_it_is_refused(collector, store):
    def post(shape, size):
        return collector.post(gzip.compress(BALLOONS[shape][1](size), 1), content_encoding="gzip").status

    assert (post("shared-resource", 2**25), post("empty-events", 2**25), stored(store)) == (413, 413, 0)
    assert collector.post(b"").status == 200
    large = as_protobuf(*(wire_span(TOOL | {"gen_ai.tool.call.result": "x" * 900_000}) for _ in range(10)))
    assert (collector.post(gzip.compress(large, 1), content_encoding="gzip").status, stored(store)) == (200, 10)
    running = [worker._process.pid for worker in collector.ingest._pool._workers if worker._process]
    caps = sorted(resource.prlimit(pid, resource.RLIMIT_DATA)[0] for pid in running)
    assert caps[-2:] == [limits.ORDINARY_WORKER_BYTES, limits.WORKER_BYTES]


def test_spans_scattered_over_years_are_refused(collector, store):
    days = range(limits.REQUEST_DAYS + 1)
    spans = [wire_span({}, startTimeUnixNano=START_NS - day * 86_400 * 10**9) for day in days]
    assert (collector.post(as_json(*spans), JSON).status, stored(store)) == (413, 0)


def test_a_failing_store_is_retryable(collector):
    fail_once(collector, "span_rows")
    reply = collector.post(as_protobuf(wire_span()))
    assert (reply.status, reply.headers["retry-after"]) == (503, "1")
    fail_once(collector, "span_rows")
    assert rpc_error(collector, as_protobuf(wire_span())).code() == grpc.StatusCode.UNAVAILABLE
    assert not collector.touched


def test_history_is_stored_once_but_never_skipped_after_a_failed_insert(collector, store):
    store.command("SYSTEM STOP MERGES texts")
    fail_once(collector, "texts")
    assert (collector.post(saying("01", "one")).status, stored(store)) == (503, 0)
    collector.post(saying("01", "one", "two"))
    collector.post(saying("01", "one", "two", "three"))
    collector.post(saying("02", "one"))
    assert sorted(store.column("SELECT text FROM texts")) == ["one", "one", "three", "two"]


def test_requests_wait_for_their_insert_and_share_it(collector, store):
    inserts, release = [], threading.Event()
    collector.current.before_insert = lambda table: (inserts.append(table), release.wait(120))
    with ThreadPoolExecutor(6) as senders:
        replies = [senders.submit(collector.post, as_protobuf(wire_span()))]
        wait_for(lambda: inserts)
        replies += [senders.submit(collector.post, as_protobuf(wire_span())) for _ in range(5)]
        wait_for(lambda: len(collector.ingest._writer._waiting) == 5)
        assert not any(reply.done() for reply in replies)
        release.set()
    assert [reply.result().status for reply in replies] == [200] * 6
    assert (len(inserts), stored(store)) == (2, 6)


def test_bodies_still_being_read_count_towards_overload(collector, monkeypatch):
    monkeypatch.setattr(limits, "IN_FLIGHT_BYTES", 2**20)
    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {2**22}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(collector.url.rpartition(":")[2]))) as slow:
        slow.sendall(head.encode() + bytes(2**21))
        wait_for(lambda: collector.ingest._budget.held > 2**21)
        assert collector.post(b"").status == 503
        assert rpc_error(collector, b"").code() == grpc.StatusCode.UNAVAILABLE
    wait_for(lambda: collector.post(b"").status == 200)


def test_a_worker_that_died_is_replaced(collector, store):
    collector.post(b"")
    for worker in collector.ingest._pool._workers:
        if worker._process:
            os.kill(worker._process.pid, signal.SIGKILL)
    statuses = []
    wait_for(lambda: statuses.append(collector.post(as_protobuf(wire_span())).status) or 200 in statuses)
    assert set(statuses) <= {200, 503}
    assert stored(store) == 1


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cut=st.integers(0, 400), junk=st.binary(max_size=6), is_json=st.booleans(), zipped=st.booleans())
def test_malformed_bodies_never_get_a_server_error(collector, cut, junk, is_json, zipped):
    body = (as_json if is_json else as_protobuf)(wire_span(spanId="01" * 8))
    body = gzip.compress(body, mtime=0) if zipped else body
    body = body[:cut] + junk + body[cut + len(junk) :]
    reply = collector.post(body, JSON if is_json else PROTOBUF, content_encoding="gzip" if zipped else "identity")
    assert reply.status in (200, 400)
