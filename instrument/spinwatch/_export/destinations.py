"""Where spans go: a collector, or a file of OTLP JSON Lines."""

import os
import stat
from abc import ABC, abstractmethod
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from spinwatch._export import settings
from spinwatch._hooks.safety import warn_once
from spinwatch.core import attributes as attr
from spinwatch.core import leftovers
from spinwatch.core.otlp_json import CLIENT, ERROR, INTERNAL, export_request
from spinwatch.core.privacy import encodable, mask
from spinwatch.core.segments import digest
from spinwatch.core.span import Span


class UnavailableError(Exception):
    """The destination may take the batch later, and may have said in how many seconds."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RefusedError(Exception):
    """The destination would refuse the batch again."""


class TooLargeError(RefusedError):
    """The destination may take a smaller batch."""


class Collector(ABC):
    patience = 1.5  # the seconds that a flush waits while it takes nothing
    endpoint: str

    def __init__(self) -> None:
        self._resource = settings.resource()
        self._has_sent_leftovers = False

    @abstractmethod
    def post(self, body: bytes) -> None:
        """It raises `UnavailableError` or `RefusedError` if the request is not taken."""

    def send(self, spans: list[Span]) -> None:
        self.post(_as_protobuf(spans, self._resource))
        if not self._has_sent_leftovers:
            self._has_sent_leftovers = True
            with suppress(OSError, RuntimeError, UnavailableError, RefusedError):  # they stay for the next process
                for path in self._leftovers().glob("*.pb"):
                    self.post(path.read_bytes())
                    path.unlink()

    def complain(self, error: Exception) -> None:
        if isinstance(error, RefusedError):
            problem = f"refused spans ({error}); check the address and OTEL_EXPORTER_OTLP_HEADERS"
        else:
            problem = (
                f"cannot be reached ({error}), so spans wait in memory while this process runs; "
                "start `spinwatch up` or set OTEL_EXPORTER_OTLP_ENDPOINT"
            )
        warn_once(type(error).__name__, f"the collector at {mask(self.endpoint)} {problem}")

    def leave(self, notes: list[Span]) -> None:
        """Keep notes of dropped spans for a later process to send."""
        with suppress(OSError, RuntimeError):  # a read-only disk, or no home
            path = self._leftovers() / notes[0].span_id
            _append_privately(path, _as_protobuf(notes, self._resource))
            path.replace(path.with_suffix(".pb"))

    def _leftovers(self) -> Path:
        url = urlsplit(self.endpoint)
        port = url.port if url.hostname in ("localhost", "127.0.0.1", "::1") else None
        return leftovers.folder(port or digest(self.endpoint.encode(errors="replace")))


class File:
    patience = 30.0

    def __init__(self, path: Path) -> None:
        self._path = path
        self._resource = settings.resource()

    def send(self, spans: list[Span]) -> None:
        line = export_request([(self._resource, _labelled(spans, self._resource))], attr.SCOPE) + b"\n"
        try:
            _append_privately(self._path, line)
        except OSError as error:
            raise RefusedError(error.strerror) from None

    def complain(self, error: Exception) -> None:
        warn_once("file", f"cannot write spans to {self._path}: {error}")

    def leave(self, notes: list[Span]) -> None:
        with suppress(RefusedError):
            self.send(notes)


Destination = Collector | File


def from_environment() -> Destination | None:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    if path := os.environ.get("SPINWATCH_FILE"):
        return File(Path(path).absolute())
    if os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    transport = "over_grpc" if settings.choice("PROTOCOL", "http/protobuf", "grpc") == "grpc" else "over_http"
    collector: Collector = import_module(f"spinwatch._export.{transport}").Channel()
    return collector


def _append_privately(path: Path, data: bytes) -> None:
    """Spans hold prompts, so the file is closed to other users, also if it existed. A device is left alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The append is one unbuffered write, so that several processes can share the file.
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        mode = os.fstat(file.fileno()).st_mode
        if stat.S_ISREG(mode) and mode & 0o077:
            with suppress(OSError):  # another user made it, and chose to share it
                path.chmod(0o600)
        file.write(data)


def _labelled(spans: list[Span], resource: dict[str, Any]) -> list[Span]:
    """Outside a named run, the service is the agent."""
    labels = {attr.AGENT: resource["service.name"], attr.AGENT_VERSION: resource.get("service.version") or None}
    for span in spans:
        for key, value in labels.items():
            if span.attributes.get(key) is None:
                span.attributes[key] = value
    return spans


def _as_protobuf(spans: list[Span], resource: dict[str, Any]) -> bytes:
    request: Any = TracesData()  # the same on the wire as an export request
    group = request.resource_spans.add()
    _fill(group.resource.attributes, resource)
    scope = group.scope_spans.add(scope={"name": attr.SCOPE})
    for span in _labelled(spans, resource):
        message = scope.spans.add(
            trace_id=bytes.fromhex(span.trace_id),
            span_id=bytes.fromhex(span.span_id),
            parent_span_id=bytes.fromhex(span.parent_id),
            name=encodable(span.name),
            kind=CLIENT if span.remote else INTERNAL,
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
        )
        _fill(message.attributes, span.attributes)
        if span.error is not None:
            message.status.code, message.status.message = ERROR, encodable(span.error)
    return bytes(request.SerializeToString())


def _fill(pairs: Any, attributes: dict[str, Any]) -> None:
    add = pairs.add
    for key, value in attributes.items():
        if type(value) is str and value.isascii():  # most are
            add(key=key).value.string_value = value
        elif value is not None:
            _set(add(key=key).value, value)


def _set(message: Any, value: object) -> None:
    if isinstance(value, str):
        message.string_value = encodable(value)
    elif isinstance(value, bool):
        message.bool_value = value
    elif isinstance(value, int) and value.bit_length() < 64:
        message.int_value = value
    elif isinstance(value, float):
        message.double_value = value
    elif isinstance(value, list | tuple):
        message.array_value.SetInParent()  # an empty list is not an unknown one
        for item in value:
            _set(message.array_value.values.add(), item)
