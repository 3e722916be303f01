"""Record an LLM agent as OpenTelemetry spans. `import spinwatch.auto` is all that is needed; the rest is optional."""

from spinwatch._brakes import Stopped
from spinwatch._export.process import flush
from spinwatch._guards import guard, may_reject, record_guard
from spinwatch._manual import ModelCall, model_call
from spinwatch._runs import Run, run, state
from spinwatch._tools import tool

__all__ = [
    "ModelCall",
    "Run",
    "Stopped",
    "flush",
    "guard",
    "may_reject",
    "model_call",
    "record_guard",
    "run",
    "state",
    "tool",
]
