"""OpenCode finds each provider's address in its settings, its catalogue or the provider's SDK.

OPENCODE_CONFIG_CONTENT overrides all three.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spinwatch_collector.gateway.clients.launch import Launch
from spinwatch_collector.gateway.clients.sdks import ANTHROPIC, OPENAI, PROVIDERS
from spinwatch_collector.gateway.clients.settings import is_on, merged, read_json, table, up_to_git_root

MANAGED = Path("/etc/opencode"), Path("/Library/Application Support/opencode")
_CONTENT = "OPENCODE_CONFIG_CONTENT"
_FILES = "opencode.json", "opencode.jsonc"
# A provider's own SDK goes here when nothing names an address.
_DEFAULTS = {
    "anthropic": f"{PROVIDERS[ANTHROPIC].url}/v1",
    "openai": PROVIDERS[OPENAI].url,
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "groq": "https://api.groq.com/openai/v1",
    "xai": "https://api.x.ai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "cerebras": "https://api.cerebras.ai/v1",
    "togetherai": "https://api.together.xyz/v1",
    "perplexity": "https://api.perplexity.ai",
    "openrouter": "https://openrouter.ai/api/v1",
    "github-copilot": "https://api.githubcopilot.com",
}
# A provider may have an address for each API that it speaks. These headers show which one a request is for.
_APIS = {"@ai-sdk/anthropic": "anthropic-version", "@ai-sdk/google": "x-goog-api-key"}


def redirect(launch: Launch) -> None:
    if "attach" in launch.command[launch.start :][:1] or launch.option("--attach"):
        launch.gaps.append("The OpenCode server makes the calls. Wrap `opencode serve`.")
        return
    setup = _Setup(launch)
    chosen, configured = setup.chosen, [name for name in setup.active if name in setup.providers]
    addresses = {name: address for name in setup.active if (address := setup.address_of(name))}
    # With no model chosen, it takes the first provider that its settings name, or else the first that has a key.
    candidates = chosen or configured or setup.active
    if unmetered := [name for name in candidates if name not in addresses]:
        launch.gaps.append(
            f"OpenCode may call {', '.join(unmetered)}, whose address is not known or cannot be changed. "
            "Set options.baseURL for it in opencode.json, or choose another provider's model with --model."
        )
    if not chosen:  # Naming another provider would change that choice.
        addresses = {name: url for name, url in addresses.items() if name in (configured if unmetered else candidates)}
    ours: dict[str, Any] = {"provider": {name: {"options": {"baseURL": url}} for name, url in addresses.items()}}
    if launch.is_limited:  # The model can be changed within a session.
        ours["enabled_providers"] = list(addresses)
    launch.env[_CONTENT] = json.dumps(merged(setup.own, ours))


class _Setup:
    """`active` names the providers that OpenCode could call, and `chosen` those with which it will start."""

    def __init__(self, launch: Launch) -> None:
        self._launch, given = launch, launch.given
        self.own = read_json(given.get(_CONTENT, ""))
        self._managed = merged(*(read_json(folder / name) for folder in MANAGED for name in _FILES))
        settings = merged(*map(read_json, _files(launch)), self.own, self._managed)
        self.providers = table(settings, "provider")
        self._logins = read_json(launch.folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json")
        cached = given.get("OPENCODE_MODELS_PATH") or launch.folder("XDG_CACHE_HOME", ".cache") / "opencode/models.json"
        self._catalogue = {} if given.get("OPENCODE_MODELS_URL") else read_json(Path(cached))

        keys = {name: [f"{name.upper()}_API_KEY"] for name in _DEFAULTS}
        keys |= {name: table(entry).get("env", ()) for name, entry in self._catalogue.items()}
        with_keys = [name for name, variables in keys.items() if any(map(given.get, variables))]
        logged_in = [name for name, login in self._logins.items() if table(login).get("type") != "wellknown"]
        main = [settings.get("model"), *launch.option("-m", "--model")][-1]
        named = [self._filled(model).partition("/")[0] for model in (main, settings.get("small_model")) if model]
        only, disabled = settings.get("enabled_providers"), settings.get("disabled_providers") or ()

        def allowed(*names: str) -> list[str]:
            return [name for name in dict.fromkeys(names) if name not in disabled and (only is None or name in only)]

        self.active = allowed(*named, *self.providers, *with_keys, *logged_in, "opencode")
        self.chosen = allowed(*named) if main else []
        match read_json(launch.folder("XDG_STATE_HOME", ".local/state") / "opencode/model.json"):
            case {"recent": [{"providerID": str(latest)}, *_]} if not main and allowed(latest):
                self.chosen = allowed(latest, *named)

    def address_of(self, name: str) -> str | None:
        """Return the gateway's address for a provider, if it is sure where that provider's calls would have gone."""
        login, source = table(self._logins, name), f"OpenCode's baseURL for {name}"
        rerouted = login.get("type") == "oauth" and (name != "github-copilot" or login.get("enterpriseUrl"))
        if rerouted or name == "amazon-bedrock" or "baseURL" in table(self._managed, "provider", name, "options"):
            return None
        own = self._filled(table(self.providers, name, "options").get("baseURL"))
        urls = {"": own} if own else self._unless_set(name)
        if not urls or not all(url.startswith("http") and "{" not in url for url in urls.values()):
            return None

        def by_api(path: str, headers: Mapping[str, str]) -> str | None:
            return next((url for header, url in urls.items() if header in headers), None)

        return self._launch.address_for(urls.get("") or next(iter(urls.values())), source, by_api)

    def _unless_set(self, name: str) -> dict[str, str]:
        """Return the addresses of a provider with no baseURL, by the header that shows each one's API."""
        if any(table(login).get("type") == "wellknown" for login in self._logins.values()):
            return {}  # An organisation's settings, fetched at each start, may name one.
        listed, own = table(self._catalogue, name), table(self.providers, name)
        entry = merged(listed, own)
        package = str(entry.get("npm") or f"@ai-sdk/{name}")
        sdk = package.removeprefix("@ai-sdk/")
        if not self._catalogue and sdk != name:  # The catalogue that is built in may hold an address for that name.
            sdk = ""
        variable = {"anthropic": ANTHROPIC, "openai": OPENAI}.get(sdk, "")
        usual = self._filled(entry.get("api")) or self._launch.given.get(variable) or _DEFAULTS.get(sdk, "")
        found = set()
        for model in table(entry, "models") or [""]:
            special = table(entry, "models", model, "provider")
            keeps_listed = "api" in own and model and model not in table(own, "models")
            url = listed.get("api", "") if keeps_listed else usual
            found.add((_APIS.get(special.get("npm") or package, ""), self._filled(special.get("api")) or url))
        return dict(found) if len(dict(found)) == len(found) else {}

    def _filled(self, value: object) -> str:
        return re.sub(r"\{env:(\w+)\}", lambda match: self._launch.given.get(match[1], ""), str(value or ""))


def _files(launch: Launch) -> list[Path]:
    """Return its settings files in the order in which they override each other."""
    given, named = launch.given, launch.option("--dir") or launch.command[launch.start :][:1]
    here = Path(next(filter(os.path.isdir, named), ".")).resolve()
    project = [] if is_on(given.get("OPENCODE_DISABLE_PROJECT_CONFIG")) else up_to_git_root(here)
    folders = [*reversed(project), *(folder / ".opencode" for folder in (*project, launch.folder()))]
    folders += [Path(folder)] if (folder := given.get("OPENCODE_CONFIG_DIR")) else []
    user = [launch.folder("XDG_CONFIG_HOME", ".config") / "opencode" / name for name in ("config.json", *_FILES)]
    user += [Path(file)] if (file := given.get("OPENCODE_CONFIG")) else []
    return [*user, *(folder / name for folder in folders for name in _FILES)]
