"""The collector's routes beside OTLP: health, metrics, keys, and the operations that commands ask for."""

import inspect
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from spinwatch_collector.service.ingest import Ingest
from spinwatch_collector.service.operations import every_operation
from spinwatch_collector.service.remote import VERSION_HEADER
from spinwatch_collector.service.server import otlp
from spinwatch_collector.service.server.metrics import Metrics
from spinwatch_collector.service.services import Services
from spinwatch_queries.errors import DiskFull, StoreUnavailable, UserError
from spinwatch_queries.keys.ledger import UnknownKey, open_ledger
from spinwatch_queries.keys.limits import Limits

MAX_OPERATION_BYTES = 256 * 2**20
MAX_KEY_BYTES = 10_000


def collector_app(services: Services, ingest: Ingest) -> Starlette:
    identity, operations = {VERSION_HEADER: version("spinwatch")}, every_operation()
    measured = Metrics(services, ingest)

    def health(request: Request) -> Response:
        try:
            services.store.require_writable()
        except DiskFull as error:
            return PlainTextResponse(f"{error}\n", 503, identity)
        except StoreUnavailable:
            return PlainTextResponse("ClickHouse is unavailable\n", 503, identity)
        return PlainTextResponse("ok\n", headers=identity)

    def metrics(request: Request) -> Response:
        return Response(generate_latest(measured), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def operate(request: Request) -> Response:
        if not (function := operations.get(request.path_params["name"])):
            return _message(404, "The running collector does not know this command. Is it an older release?")
        if not 0 < int(request.headers.get("content-length", 0)) <= MAX_OPERATION_BYTES:
            return _message(413, f"An operation needs a Content-Length of at most {MAX_OPERATION_BYTES >> 20} MiB.")
        return await run_in_threadpool(_operate, services, function, await request.body())

    own = [Route("/healthz", health), Route("/metrics", metrics), Route("/api/{name}", operate, methods=["POST"])]
    return Starlette(routes=[*otlp.routes(ingest), *_key_routes(services.folder), *own])


def _operate(services: Services, function: Callable[..., Any], body: bytes) -> Response:
    try:
        arguments = msgspec.json.decode(body, type=_arguments_type(function))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return _message(400, f"Bad arguments: {error}")
    try:
        return _reply(200, function(services, **msgspec.structs.asdict(arguments)))
    except UserError as error:
        return _message(503 if isinstance(error, StoreUnavailable) else 400, str(error))


@cache
def _arguments_type(function: Callable[..., Any]) -> type[msgspec.Struct]:
    _, *parameters = inspect.signature(function, eval_str=True).parameters.values()
    fields = [(p.name, p.annotation) if p.default is p.empty else (p.name, p.annotation, p.default) for p in parameters]
    return msgspec.defstruct(function.__name__, fields, kw_only=True)


class _Wanted(Limits, kw_only=True, frozen=True):
    agent: str = ""


def _key_routes(folder: Path) -> list[Route]:
    """These routes are for a program that gives each of its jobs a key."""

    def work(method: str, name: str | None, body: bytes) -> object:
        with open_ledger(folder) as ledger:
            if method == "POST":
                wanted = msgspec.json.decode(body or b"{}", type=_Wanted)
                limits = Limits(**{name: getattr(wanted, name) for name in Limits.__struct_fields__})
                return ledger.create(limits, wanted.agent)
            if name is None:
                return {"keys": [key.described() for key in ledger.listed()]}
            return (ledger.revoke(name) if method == "DELETE" else ledger.get(name)).described()

    async def handle(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_KEY_BYTES:
                return _message(413, f"The request is over {MAX_KEY_BYTES:,} bytes.")
        try:
            result = await run_in_threadpool(work, request.method, request.path_params.get("name"), body)
        except (UserError, ValueError) as error:
            return _message(404 if isinstance(error, UnknownKey) else 400, str(error))
        return _reply(201 if request.method == "POST" else 200, result)

    return [Route("/keys", handle, methods=["GET", "POST"]), Route("/keys/{name}", handle, methods=["GET", "DELETE"])]


def _reply(status: int, body: object) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


def _message(status: int, text: str) -> Response:
    return _reply(status, {"message": text})
