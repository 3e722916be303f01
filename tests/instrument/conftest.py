import pytest

from spinwatch import _backlog, _callers, _http, _loops, _safety, _scope, _threads
from spinwatch._export import process
from spinwatch._export.destinations import File
from spinwatch._export.outbox import Outbox
from spinwatch._turns import Turns
from tests.instrument.provider import Provider
from tests.instrument.recording import Recording


@pytest.fixture(scope="session")
def shared_recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "spans.jsonl"
    _http.install()
    _threads.install()
    # The hooks outlive these tests; no other test of this process should send spans to a real collector.
    process._opened = True
    return Recording(path), Outbox(File(path))


@pytest.fixture
def recorded(shared_recording, monkeypatch):
    """What this test records in this process, with nothing remembered from other tests."""
    recording, outbox = shared_recording
    outbox.flush()
    recording.path.unlink(missing_ok=True)
    monkeypatch.setenv("SPINWATCH_STRICT", "1")
    monkeypatch.setattr(process, "_outbox", outbox)
    monkeypatch.setattr(_loops, "_bare_turns", Turns())
    monkeypatch.setattr(_scope, "declared_guards", {})
    monkeypatch.setattr(_safety, "_said", set())
    token = _callers.latest.set(None)
    yield recording
    _backlog.settle()
    _callers.latest.reset(token)


@pytest.fixture(scope="session")
def shared_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset()
    return shared_provider
