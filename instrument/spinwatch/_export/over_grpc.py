"""OTLP over gRPC."""

import os
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import grpc

from spinwatch._export import settings
from spinwatch._export.destinations import Collector, RefusedError, TooLargeError, UnavailableError
from spinwatch._hooks.unpatched import untraced

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_RETRYABLE = "CANCELLED,DEADLINE_EXCEEDED,ABORTED,OUT_OF_RANGE,UNAVAILABLE,DATA_LOSS"
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_OPTIONS = [("grpc.max_reconnect_backoff_ms", 1000)]  # or it would notice a restart up to two minutes late


class Channel(Collector):
    def __init__(self) -> None:
        super().__init__()
        self.endpoint = settings.otlp("ENDPOINT") or "http://localhost:4317"
        self._headers, self._timeout = tuple(settings.headers().items()), settings.timeout()
        codes = os.environ.get("OTEL_PYTHON_EXPORTER_OTLP_GRPC_RETRYABLE_ERROR_CODES", _RETRYABLE)
        self._retryable = codes.upper().replace(" ", "").split(",")
        url = urlsplit(self.endpoint)
        target = url.netloc or self.endpoint
        compression = _COMPRESSIONS.get(settings.choice("COMPRESSION", "none", *_COMPRESSIONS))
        insecure = settings.choice("INSECURE", str(url.scheme == "http").lower(), "true", "false") == "true"
        if insecure and url.scheme != "https":
            channel = grpc.insecure_channel(target, _OPTIONS, compression)
        else:
            credentials = settings.credentials("GRPC") or _certificates()
            channel = grpc.secure_channel(target, credentials, _OPTIONS, compression)
        self._export: Any = channel.unary_unary(_METHOD)

    def post(self, body: bytes) -> None:
        try:
            with untraced():
                self._export(body, metadata=self._headers, timeout=self._timeout)
        except grpc.RpcError as error:
            code, trailers = error.code().name, cast(Any, error.trailing_metadata() or ())
            if code in self._retryable or "google.rpc.retryinfo-bin" in dict(trailers):
                raise UnavailableError(code) from None
            raise (TooLargeError if code == "RESOURCE_EXHAUSTED" else RefusedError)(code) from None


def _certificates() -> grpc.ChannelCredentials:
    paths = map(settings.otlp, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"))
    return grpc.ssl_channel_credentials(*(Path(path).read_bytes() if path else None for path in paths))
