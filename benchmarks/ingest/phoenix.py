"""The same requests sent to Arize Phoenix, with its default SQLite store."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.ingest import load
from benchmarks.ingest.workload import Workload
from tests.harness import free_port, is_listening, wait_for

REQUIREMENTS = ["arize-phoenix==20.26.*", "opentelemetry-sdk==1.45.*", "opentelemetry-instrumentation>=0.60b0"]
SPANS = 4000


def install(environment: Path) -> None:
    if not (environment / "bin" / "phoenix").exists():
        print(f"Installing Phoenix in {environment}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "--quiet", *REQUIREMENTS], check=True)


def measure(environment: Path, workload: Workload) -> dict[str, float]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w") as log:
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "PHOENIX_WORKING_DIR": folder,
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_GRPC_PORT": str(free_port()),
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }
        server = subprocess.Popen([environment / "bin" / "phoenix", "serve"], env=settings, stdout=log, stderr=log)
        try:
            wait_for(lambda: server.poll() is not None or is_listening(port), 600)
            if server.poll() is not None:
                sys.exit(f"Phoenix did not start:\n{Path(log.name).read_text()[-2000:]}")
            with closing(sqlite3.connect(Path(folder) / "phoenix.db", timeout=120)) as database:
                return _ingest(f"http://127.0.0.1:{port}", server.pid, database, workload)
        finally:
            server.kill()
            server.wait()


def _ingest(url: str, pid: int, database: sqlite3.Connection, workload: Workload) -> dict[str, float]:
    def value(query: str) -> int:
        return int(database.execute(query).fetchone()[0])

    def store(spans: int) -> int:
        """Phoenix answers before it stores, so wait for the rows."""
        before = value("SELECT count(*) FROM spans")
        sent = load.send(url, workload, seconds=600, most=spans) * workload.spans_per_request
        wait_for(lambda: value("SELECT count(*) FROM spans") == before + sent, 1800)
        return sent

    store(1)  # to warm up
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    start, cpu, empty = time.monotonic(), load.cpu_seconds(pid), value(size)
    with load.sampling(lambda: load.memory_bytes(pid)) as memory:
        spans = store(SPANS)
    return {
        "spans stored per second": spans / (time.monotonic() - start),
        "CPU per span, us": (load.cpu_seconds(pid) - cpu) / spans * 1e6,
        "peak memory, MB": max(memory) / 1e6,
        "bytes stored per span": (value(size) - empty) / spans,
    }
