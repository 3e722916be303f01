"""Claude Code's settings files beat the environment, `--settings` beats both, and managed settings beat all."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from spinwatch_collector.gateway.clients.launch import Launch
from spinwatch_collector.gateway.clients.sdks import ANTHROPIC, PROVIDERS, in_anthropic_profile, past_proxies
from spinwatch_collector.gateway.clients.settings import is_on, merged, read_json, read_text, table, up_to_git_root
from spinwatch_queries.errors import UserError

MANAGED = Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode")
_BEDROCK, _VERTEX, _FOUNDRY = (f"ANTHROPIC_{cloud}_BASE_URL" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY"))
_OUT_OF_REACH = (
    *(f"CLAUDE_CODE_USE_{way}" for way in ("MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")),
    "ANTHROPIC_UNIX_SOCKET",
)


def redirect(launch: Launch) -> None:
    own: dict[str, object] = {}
    for place, value in reversed(launch.find("--settings")):
        if not (text := value if value.lstrip().startswith("{") else read_text(Path(value))):
            raise UserError(f"Cannot read {value}, which --settings names.")
        own = own or read_json(text)
        del launch.command[place]
    files, managed_files = _files(launch)
    managed = _env_in(*map(read_json, managed_files))
    seen = launch.given | _env_in(*map(read_json, files), own) | managed
    env = _on_a_cloud(launch, seen)
    if env is None:
        env = _at_anthropic(launch, seen)
    env |= past_proxies(seen)
    for name in managed.keys() & env.keys():
        if name.upper() != "NO_PROXY" or "127.0.0.1" not in managed[name]:
            launch.gaps.append(f"Claude Code's managed settings fix {name}, and nothing overrides them.")
            launch.env.pop(ANTHROPIC, None)
            env = {}
    launch.env |= env
    (file := launch.scratch / "claude.json").write_text(json.dumps(merged(own, {"env": env})))
    launch.command[launch.start : launch.start] = ["--settings", str(file)]


def redirect_within(launch: Launch) -> None:
    """Any command may start Claude Code, as its Agent SDK does, and the variables then choose the cloud."""
    launch.env |= _on_a_cloud(launch, launch.given) or {}


def _files(launch: Launch) -> tuple[list[Path], list[Path]]:
    """Return the user's files and the managed ones, each in the order in which they override each other."""
    folder, top = launch.folder("CLAUDE_CONFIG_DIR", ".claude"), up_to_git_root(Path.cwd())[-1]
    sources = {
        "user": [launch.folder("CLAUDE_CONFIG_DIR") / ".claude.json", folder / "settings.json"],
        "project": [Path(".claude/settings.json")],
        "local": [each / ".claude/settings.local.json" for each in (Path(), top)],
    }
    wanted = launch.option("--setting-sources") or [",".join(sources)]
    managed = [file for each in MANAGED for file in (each / "managed-settings.json", *sorted(each.glob("*.d/*.json")))]
    own = [file for name, files in sources.items() if name in wanted[-1] for file in files]
    return own, [*managed, folder / "remote-settings.json"]


def _env_in(*layers: object) -> dict[str, str]:
    return {name: str(value) for layer in layers for name, value in table(layer, "env").items()}


def _at_anthropic(launch: Launch, seen: Mapping[str, str]) -> dict[str, str]:
    if not seen.get(ANTHROPIC) and (why := in_anthropic_profile(launch, seen)):
        launch.gaps.append(why)
        return {}
    url = seen.get(ANTHROPIC) or PROVIDERS[ANTHROPIC].url
    env = {ANTHROPIC: launch.address_for(url, f"{ANTHROPIC} in Claude Code's settings", env=seen)}
    if url.rstrip("/") == PROVIDERS[ANTHROPIC].url:
        # At an address that it does not know, Claude Code turns features off and sends other prompts.
        env["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] = "1"
    return env


def _on_a_cloud(launch: Launch, seen: Mapping[str, str]) -> dict[str, str] | None:
    """Return the variables that lead a cloud's calls through the gateway, or None if no cloud is chosen."""
    if way := next((name for name in _OUT_OF_REACH if is_on(seen.get(name))), None):
        launch.gaps.append(f"With {way} set, Claude Code's calls cannot be led through the gateway.")
        return {}
    if is_on(seen.get("CLAUDE_CODE_USE_BEDROCK")):
        unsigned = seen.get("AWS_BEARER_TOKEN_BEDROCK") or is_on(seen.get("CLAUDE_CODE_SKIP_BEDROCK_AUTH"))
        if unsigned and seen.get(_BEDROCK):
            return {_BEDROCK: launch.address_for(seen[_BEDROCK], _BEDROCK, env=seen)}
        launch.gaps.append(
            "Claude Code is set to use Bedrock, where a signed call is valid only at the address that it was sent to. "
            f"Use an API key in AWS_BEARER_TOKEN_BEDROCK, and set {_BEDROCK} to your region's endpoint."
        )
        return {}
    if is_on(seen.get("CLAUDE_CODE_USE_FOUNDRY")):
        resource = seen.get("ANTHROPIC_FOUNDRY_RESOURCE")
        url = seen.get(_FOUNDRY) or (f"https://{resource}.services.ai.azure.com/anthropic/" if resource else "")
        return {_FOUNDRY: launch.address_for(url, _FOUNDRY, env=seen), "ANTHROPIC_FOUNDRY_RESOURCE": ""}
    if is_on(seen.get("CLAUDE_CODE_USE_VERTEX")):
        url = seen.get(_VERTEX, "")
        divert = None if url else _in_its_region
        return {_VERTEX: launch.address_for(url or "https://aiplatform.googleapis.com/v1", _VERTEX, divert, seen)}
    return None


def _in_its_region(path: str, headers: Mapping[str, str]) -> str | None:
    """Each model can have a region of its own, which its path names."""
    if not (found := re.search(r"/locations/(?!global/)([a-z0-9-]+)/", path)):
        return None
    host = f"aiplatform.{found[1]}.rep" if found[1] in ("us", "eu") else f"{found[1]}-aiplatform"
    return f"https://{host}.googleapis.com/v1"
