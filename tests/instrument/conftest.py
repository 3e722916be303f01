import pytest

from spinwatch import _transports
from spinwatch._agent import calls, scopes, threads
from spinwatch._export import backlog, process
from spinwatch._export.destinations import File
from spinwatch._export.outbox import ExportOutbox
from spinwatch._hooks import safety
from spinwatch.core.conversations import Turns
from tests.instrument.provider import Provider
from tests.instrument.recording import Recording


@pytest.fixture(scope="session", autouse=True)
def shared_recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "spans.jsonl"
    _transports.install()
    threads.install()
    # The hooks outlive these tests; no other test of this process should send spans to a real collector.
    process._opened = True
    return Recording(path), ExportOutbox(File(path))


@pytest.fixture
def recorded(shared_recording, monkeypatch):
    """What this test records in this process, with nothing remembered from other tests."""
    recording, outbox = shared_recording
    outbox.flush()
    recording.path.unlink(missing_ok=True)
    monkeypatch.setenv("SPINWATCH_STRICT", "1")
    monkeypatch.setattr(process, "_outbox", outbox)
    monkeypatch.setattr(calls, "_bare_turns", Turns())
    monkeypatch.setattr(scopes, "declared_guards", {})
    monkeypatch.setattr(safety, "_said", set())
    token = scopes.latest.set(None)
    yield recording
    backlog.settle()
    scopes.latest.reset(token)


@pytest.fixture(scope="session")
def shared_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset()
    return shared_provider
