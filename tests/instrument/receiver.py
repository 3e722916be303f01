"""A bare OTLP receiver, to see what the exporter really sends."""

from http.server import BaseHTTPRequestHandler

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.instrument.loopback import LoopbackServer


def spans_of(request):
    return [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if (status := self.server.status(body)) == 200:
            self.server.requests.append((self.headers, ExportTraceServiceRequest.FromString(body)))
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.requests = []
        self.status = lambda body: 200

    @property
    def names(self):
        return [span.name for _, request in self.requests for span in spans_of(request)]
