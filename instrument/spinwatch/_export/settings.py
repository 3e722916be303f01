"""OpenTelemetry's standard settings, read as its own Python exporters read them."""

import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.util.re import parse_env_headers

from spinwatch._hooks.safety import warn_once
from spinwatch.core.privacy import encodable

_TIMEOUT_SECONDS = 10.0


def otlp(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def choice(name: str, default: str, *others: str) -> str:
    value = otlp(name).strip().lower() or default
    if value not in (default, *others):
        warn_once(name, f"the OTLP {name.lower()} {value!r} is not supported; using {default}")
        return default
    return value


def headers() -> dict[str, str]:
    return dict(parse_env_headers(otlp("HEADERS"), liberal=True))


def timeout() -> float:
    try:
        if (seconds := float(otlp("TIMEOUT") or _TIMEOUT_SECONDS)) > 0:
            return min(seconds, 86_400)
    except ValueError:
        pass
    warn_once("timeout", f"the OTLP timeout {otlp('TIMEOUT')!r} is not a positive number; using {_TIMEOUT_SECONDS:g} s")
    return _TIMEOUT_SECONDS


def credentials(protocol: str) -> Any:
    """Give what the credential provider makes, if one is named: a `requests` session, or gRPC's credentials."""
    prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}"
    name = os.environ.get(f"{prefix}_CREDENTIAL_PROVIDER") or os.environ.get(f"{prefix}_TRACES_CREDENTIAL_PROVIDER")
    return entry_points(group="opentelemetry_otlp_credential_provider")[name].load()() if name else None


def resource() -> dict[str, Any]:
    # `Resource.create` starts a thread pool, which can deadlock under a late eventlet patch.
    has_detectors = os.environ.get("OTEL_EXPERIMENTAL_RESOURCE_DETECTORS")
    detected = Resource.create() if has_detectors else OTELResourceDetector().detect()
    attributes: dict[str, Any] = {"telemetry.sdk.language": "python", **detected.attributes}
    if (attributes.get("service.name") or "unknown_service").startswith("unknown_service"):
        script = Path(sys.argv[0] if sys.argv and not sys.argv[0].startswith("-") else "")
        name = script.parent.name if script.stem == "__main__" else script.stem
        attributes["service.name"] = encodable(name) or "agent"
    return attributes
