"""Codex has its base URL in config.toml, which `-c` overrides."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from spinwatch.core.json_text import dig
from spinwatch_collector.gateway.clients.launch import Launch
from spinwatch_collector.gateway.clients.sdks import OPENAI, PROVIDERS
from spinwatch_collector.gateway.clients.settings import merged, read_text, table

SYSTEM = Path("/etc/codex")
_BUILT_IN = "amazon-bedrock", "ollama", "lmstudio"


def redirect(launch: Launch) -> None:
    home = launch.folder("CODEX_HOME", ".codex")
    overrides = launch.find("-c", "--config")
    given = [_toml(pair) or _toml("{}='{}'".format(*pair.partition("=")[::2])) for _, pair in overrides]
    settings = merged(*(_toml(read_text(folder / "config.toml")) for folder in (SYSTEM, home)))
    for profile in launch.option("-p", "--profile")[-1:]:
        settings = merged(settings, _toml(read_text(home / f"{profile}.config.toml")))
        settings = merged(settings, table(settings, "profiles", profile))
    managed = _toml(read_text(SYSTEM / "managed_config.toml"))
    settings = merged(settings, *given, managed)

    provider = "ollama" if "--oss" in launch.command else str(settings.get("model_provider") or "openai")
    path = ["openai_base_url"] if provider == "openai" else ["model_providers", provider, "base_url"]
    setting, url, exported = ".".join(path), dig(settings, *path), launch.given.get(OPENAI, "").rstrip("/")
    if dig(managed, *path) is not None or provider.startswith(_BUILT_IN):
        launch.gaps.append(f"The address of Codex's provider {provider} is built in or managed, and cannot be changed.")
    elif not url and provider == "openai" and exported not in ("", PROVIDERS[OPENAI].url):
        launch.gaps.append(f"Only older versions of Codex obey {OPENAI}. Unset it, or set {setting} in config.toml.")
    else:
        source, divert = f"{setting} in Codex's settings", None if url else _by_login
        address = launch.address_for(str(url or PROVIDERS[OPENAI].url), source, divert)
        position = overrides[-1][0].stop if overrides else launch.start  # The last one wins.
        launch.command[position:position] = ["-c", f'{setting}="{address}"']


def _by_login(path: str, headers: Mapping[str, str]) -> str | None:
    return "https://chatgpt.com/backend-api/codex" if "chatgpt-account-id" in headers else None


def _toml(text: str) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return {}
