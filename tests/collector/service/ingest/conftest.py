import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import urllib3
from anyio.from_thread import start_blocking_portal
from starlette.applications import Starlette

from spinwatch.core.prices import Prices
from spinwatch_collector.service.ingest import Ingest
from spinwatch_collector.service.server import otlp
from spinwatch_collector.service.server.listen import local_url, serving
from spinwatch_queries.store import Store
from tests.harness import free_port


class _Current(Store):
    """The running test's store, so that the tests can share receivers and their worker process."""

    def __init__(self):
        super().__init__(connect=None)
        self.store = None
        self.before_insert = None

    def client(self):
        return self.store.client()

    def insert_encoded(self, table, lines):
        if lines:
            self.before_insert(table)
        self.store.insert_encoded(table, lines)


@pytest.fixture(scope="module")
def receivers():
    current, touched, port = _Current(), set(), free_port()
    with start_blocking_portal() as portal, ExitStack() as stack:

        def enter(manager):
            return stack.enter_context(portal.wrap_async_context_manager(manager))

        ingest = enter(Ingest(current, Prices(), touched.update))
        listener = socket.create_server(("127.0.0.1", 0))
        url = local_url(listener)
        enter(otlp.serve_grpc(ingest, "127.0.0.1", port, lambda authorization: authorization != "wrong"))
        enter(serving(Starlette(routes=otlp.routes(ingest)), listener))

        def post(body, media_type=otlp.PROTOBUF, path="traces", **headers):
            headers = {"content-type": media_type} | {key.replace("_", "-"): value for key, value in headers.items()}
            return urllib3.request("POST", f"{url}/v1/{path}", body=body, headers=headers, retries=False, timeout=120)

        yield SimpleNamespace(url=url, grpc_port=port, post=post, ingest=ingest, current=current, touched=touched)


@pytest.fixture
def collector(receivers, store):
    receivers.current.store, receivers.current.before_insert = store, lambda table: None
    receivers.touched.clear()
    receivers.ingest.counters.clear()
    return receivers
