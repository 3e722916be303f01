"""How soon `spinwatch up` is ready, and what it uses when idle: `python -m benchmarks.idle`."""

import tempfile
import time

from benchmarks.ingest import load
from tests.harness import Server
from tests.samples import send, spiral

IDLE_SECONDS = 60

with tempfile.TemporaryDirectory() as folder:
    for label in ("first start", "restart"):
        start = time.monotonic()
        with Server(folder) as server:
            assert send(server.otlp_url, spiral()).status == 200
            print(f"{label}: dashboard serving and a span stored after {time.monotonic() - start:.1f} s")
            if label == "restart":
                server.call("settle")
                cpu = load.cpu_seconds(server.process.pid)
                time.sleep(IDLE_SECONDS)
                print(f"idle: {(load.cpu_seconds(server.process.pid) - cpu) / IDLE_SECONDS:.1%} of one core")
                print(f"idle: {load.memory_bytes(server.process.pid) / 1e6:,.0f} MB")
