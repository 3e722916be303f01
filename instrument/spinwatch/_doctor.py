"""The agent's half of `spinwatch doctor`, which needs only the base install. Each line is a label and a sentence.

It is a program of its own, because it imports every installed client to see whether the hooks take.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

from spinwatch._export.destinations import File, RefusedError, UnavailableError, from_environment
from spinwatch._frameworks import ADAPTERS
from spinwatch._hooks.safety import misfits, package_of
from spinwatch._transports import TRANSPORTS
from spinwatch.core.privacy import mask

_LM15 = "dspy._vendor.lm15.transports"
# These give the module that is hooked in each distribution.
_CLIENTS = {package_of(module): module for module in TRANSPORTS if module != _LM15}
_FRAMEWORKS = dict(ADAPTERS.values())
_THROUGH_CLIENTS = "openai anthropic google-genai ollama boto3 aiobotocore litellm instructor groq"
_BY_HAND = "record them with `spinwatch.model_call`"
_UNSEEN = {
    "litellm": "its `anthropic_messages` API, which it sends from native code; `spinwatch wrap` sees that",
    **dict.fromkeys(("google-generativeai", "google-cloud-aiplatform", "xai-sdk"), f"its calls over gRPC; {_BY_HAND}"),
    "cohere": f"its calls in Cohere's own format; {_BY_HAND}",
    **dict.fromkeys(("transformers", "llama-cpp-python", "mlx-lm", "vllm"), f"models in this process; {_BY_HAND}"),
    "claude-agent-sdk": "its calls, which another process makes; start the agent with `spinwatch wrap`",
}
# Importing a framework must not make it call home.
_QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
    "OTEL_SDK_DISABLED": "true",
}


def _installed(distribution: str) -> str | None:
    with suppress(PackageNotFoundError):
        return f"{distribution} {version(distribution)}"
    return None


def _trouble_with(module: str) -> str | None:
    try:
        with redirect_stdout(sys.stderr):
            import_module(module)
    except Exception as error:
        return f"importing {module} fails ({type(error).__name__}: {error})"
    return misfits.get(package_of(module))


def clients() -> Iterator[tuple[str, str]]:
    os.environ.update(_QUIET)
    os.environ.pop("SPINWATCH_STRICT", None)
    import_module("spinwatch.auto")
    with suppress(Exception), redirect_stdout(sys.stderr):  # only newer releases of DSPy have it
        import_module(_LM15)
    for kind, hooked in (("HTTP clients", _CLIENTS), ("frameworks", _FRAMEWORKS)):
        troubles = {release: _trouble_with(module) for name, module in hooked.items() if (release := _installed(name))}
        if watched := [release for release, trouble in troubles.items() if not trouble]:
            yield "ok", f"These {kind} are watched: {', '.join(watched)}."
        elif hooked is _CLIENTS and not troubles:
            yield "note", f"No HTTP client that spinwatch watches is installed for {sys.executable}."
        yield from (("note", f"{release} is not fully watched: {why}.") for release, why in troubles.items() if why)
    if others := [*filter(None, map(_installed, _THROUGH_CLIENTS.split()))]:
        yield "ok", f"These are seen through their HTTP clients: {', '.join(others)}."
    for name, unseen in _UNSEEN.items():
        if release := _installed(name):
            yield "note", f"Not watched in {release}: {unseen}."


def destination() -> tuple[str, str]:
    """Try the collector with an export of no spans, which leaves nothing behind."""
    where = from_environment()
    if isinstance(where, File):
        return "note", f"SPINWATCH_FILE is set, so spans go to {os.environ['SPINWATCH_FILE']} and to no collector."
    if not where:
        return "mend", "OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER keeps spans from being sent."
    try:
        where.post(b"")
    except (RefusedError, UnavailableError) as error:
        problem = f"The collector at {mask(where.endpoint)}"
        if isinstance(error, RefusedError):
            return "mend", f"{problem} refuses spans ({error}). Check the address and OTEL_EXPORTER_OTLP_HEADERS."
        return "mend", f"{problem} cannot be reached ({error}). Run `spinwatch up`, or set OTEL_EXPORTER_OTLP_ENDPOINT."
    return "ok", f"The collector at {mask(where.endpoint)} accepts spans with this shell's settings."


def main() -> int:
    sending = [] if "--clients" in sys.argv else [destination()]
    for label, text in [*clients(), *sending]:
        print(f"{label:6}{' '.join(text.split())}")
    return any(label == "mend" for label, _ in sending)


if __name__ == "__main__":
    sys.exit(main())
