import pytest

from spinwatch import _frameworks


@pytest.fixture(autouse=True)
def adapted(recorded, monkeypatch):
    for setting in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(setting, "false")
    _frameworks.install()
