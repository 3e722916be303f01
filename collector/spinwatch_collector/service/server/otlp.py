"""Receive OTLP, over HTTP or gRPC."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NoReturn

import grpc
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route

from spinwatch_collector.inputs import limits
from spinwatch_collector.service.ingest import Export, Ingest
from spinwatch_collector.service.ingest.batch import Batch
from spinwatch_collector.service.ingest.memory import Reservation
from spinwatch_queries.errors import StoreUnavailable, UserError

RETRY_SECONDS = 1  # exporters drop a batch when the wait would pass their deadline, which is 10 s by default

# This is a warning and not an error, because senders often export every signal to one address.
_WARNING = (
    "spinwatch keeps traces only, and has dropped this request. "
    "For Codex or Claude Code, follow their sessions with `spinwatch up --watch DIR`."
)
_DROPPED = {
    "logs": logs.ExportLogsServiceResponse(partial_success=logs.ExportLogsPartialSuccess(error_message=_WARNING)),
    "metrics": metrics.ExportMetricsServiceResponse(
        partial_success=metrics.ExportMetricsPartialSuccess(error_message=_WARNING)
    ),
}
JSON, PROTOBUF = "application/json", "application/x-protobuf"
Context = grpc.aio.ServicerContext[bytes, bytes]

_GRPC_CODES = {StoreUnavailable: grpc.StatusCode.UNAVAILABLE, limits.TooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED}
_RETRY_INFO = (("google.rpc.retryinfo-bin", RetryInfo(retry_delay={"seconds": RETRY_SECONDS}).SerializeToString()),)
_CONCURRENT_READS = 4  # a message's size is known only once it has been read
_GRPC_OPTIONS = (
    ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
    ("grpc.so_reuseport", 0),  # or a second collector would silently share the port
    ("grpc.http2.bdp_probe", 0),  # or the window of a stream that waits its turn would grow to hold its whole message
)


class _Unsupported(UserError):
    """The request has a type or an encoding that OTLP does not use."""


_STATUSES = {StoreUnavailable: 503, limits.TooLarge: 413, _Unsupported: 415}


def _receipt(batch: Batch) -> traces.ExportTraceServiceResponse:
    partly = traces.ExportTracePartialSuccess(rejected_spans=batch.rejected, error_message=batch.complaint)
    return traces.ExportTraceServiceResponse(partial_success=partly if batch.rejected else None)


def routes(ingest: Ingest) -> list[Route]:
    dropped = [Route(f"/v1/{name}", partial(_drop, reply), methods=["POST"]) for name, reply in _DROPPED.items()]
    return [Route("/v1/traces", partial(_export, ingest), methods=["POST"]), *dropped]


def failure(connection: HTTPConnection, status: int, message: str) -> Response:
    response = _reply(connection, Status(message=message), status)
    if status == 503:
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


async def _export(ingest: Ingest, request: Request) -> Response:
    try:
        with ingest.request() as reservation:
            batch = await ingest.accept(await _read(request, reservation), reservation)
    except UserError as error:
        return failure(request, _STATUSES.get(type(error), 400), str(error))
    return _reply(request, _receipt(batch))


async def _drop(reply: Message, request: Request) -> Response:
    return _reply(request, reply)


async def _read(request: Request, reservation: Reservation) -> Export:
    media_type = _media_type(request)
    compression = request.headers.get("content-encoding", "").lower() or "identity"
    if media_type not in (JSON, PROTOBUF):
        raise _Unsupported(f"The Content-Type must be {PROTOBUF} or {JSON}.")
    if compression not in ("gzip", "identity"):
        raise _Unsupported("The Content-Encoding must be gzip, or absent.")
    _check_size(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    try:
        async with asyncio.timeout(limits.READ_SECONDS):
            async for chunk in request.stream():
                _check_size(size := size + len(chunk))
                reservation.take(len(chunk))
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise StoreUnavailable(f"The request did not arrive whole within {limits.READ_SECONDS} s.") from None
    return Export(b"".join(chunks), "json" if media_type == JSON else "protobuf", compression == "gzip")


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise limits.TooLarge(f"{limits.OVERSIZED}. Send smaller batches.")


def _media_type(connection: HTTPConnection) -> str:
    return connection.headers.get("content-type", "").partition(";")[0].strip().lower()


def _reply(connection: HTTPConnection, message: Message, status: int = 200) -> Response:
    if _media_type(connection) == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=JSON)


@asynccontextmanager
async def serve_grpc(ingest: Ingest, host: str, port: int, authorised: Callable[[str], bool]) -> AsyncIterator[None]:
    receiver = _GrpcReceiver(ingest, authorised)
    services = [
        _service("trace.v1.TraceService", receiver.export),
        _service("logs.v1.LogsService", partial(receiver.drop, _DROPPED["logs"])),
        _service("metrics.v1.MetricsService", partial(receiver.drop, _DROPPED["metrics"])),
    ]
    server = grpc.aio.server(handlers=services, options=_GRPC_OPTIONS)
    try:
        server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError:
        raise UserError(
            f"Cannot listen for OTLP/gRPC on {host}:{port}. Choose another with --otlp-grpc-port."
        ) from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=limits.READ_SECONDS)


def _service(name: str, export: Callable[..., Any]) -> grpc.GenericRpcHandler:
    # On the wire a stream of one message is a unary call. As a stream, it is not read before it has been admitted.
    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {"Export": grpc.stream_unary_rpc_method_handler(export)}
    return grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{name}", methods)


async def _refuse(context: Context, error: UserError) -> NoReturn:
    retry = _RETRY_INFO if isinstance(error, StoreUnavailable) else ()
    try:
        await context.abort(_GRPC_CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error), retry)
    except grpc.aio.InternalError:  # the call is over: the sender left, or gRPC itself refused the message's size
        raise asyncio.CancelledError from None


class _GrpcReceiver:
    def __init__(self, ingest: Ingest, authorised: Callable[[str], bool]) -> None:
        self._ingest = ingest
        self._authorised = authorised
        self._reading = asyncio.Semaphore(_CONCURRENT_READS)

    async def export(self, _: object, context: Context) -> bytes:
        await self._authenticate(context)
        try:
            with self._ingest.request() as reservation:
                batch = await self._ingest.accept(await self._read(context, reservation), reservation)
        except UserError as error:
            await _refuse(context, error)
        return _receipt(batch).SerializeToString()

    async def drop(self, reply: Message, _: object, context: Context) -> bytes:
        await self._authenticate(context)
        return reply.SerializeToString()

    async def _authenticate(self, context: Context) -> None:
        given = next((value for key, value in context.invocation_metadata() or () if key == "authorization"), "")
        if not self._authorised(str(given)):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "Send the collector's token as `authorization`.")

    async def _read(self, context: Context, reservation: Reservation) -> Export:
        try:
            async with asyncio.timeout(limits.READ_SECONDS), self._reading:
                body = await context.read()
        except TimeoutError:
            raise StoreUnavailable(f"The request did not arrive whole within {limits.READ_SECONDS} s.") from None
        if not isinstance(body, bytes):
            raise UserError("The call holds no message.")
        reservation.take(len(body))
        return Export(body, "protobuf")
