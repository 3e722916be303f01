"""The variables from which the providers' SDKs, LangChain and LiteLLM take their base URLs."""

import re
from collections.abc import Mapping
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple, NoReturn

from spinwatch.core.exchange import format_of
from spinwatch_collector.gateway.clients.launch import Launch
from spinwatch_collector.gateway.clients.settings import is_on, read_env, read_json, read_text
from spinwatch_collector.gateway.upstreams import ForeignKey, keys_in
from spinwatch_queries.errors import UserError


class Provider(NamedTuple):
    url: str
    key_variables: tuple[str, ...]
    key_shape: str  # of its keys and tokens


ANTHROPIC, OPENAI, GEMINI = "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"
_OLD_OPENAI, _AZURE, VERTEX = "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT", "GOOGLE_VERTEX_BASE_URL"
PROVIDERS = {
    ANTHROPIC: Provider("https://api.anthropic.com", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), r"sk-ant-"),
    # DeepSeek, Moonshot and others begin their keys with `sk-` too, but lack OpenAI's mark in the middle.
    OPENAI: Provider(
        "https://api.openai.com/v1", ("OPENAI_API_KEY",), r"sk-.*T3BlbkFJ|sk-(?!or-|ant-|spinwatch-|\w{32,}$)|ek_|eyJ"
    ),
    GEMINI: Provider(
        "https://generativelanguage.googleapis.com", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), r"AIza|AQ\.|ya29\."
    ),
}
# These are redirected only where the user has set them.
_OTHER_VARIABLES = (
    *(_OLD_OPENAI, _AZURE, VERTEX),
    *("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"),
)
_NAMES_ITS_MAKER = re.compile(r"sk-(or|ant|spinwatch)-|gsk_|xai-|pplx-|AIza")
_NOT_LOADED = (".example", ".sample", ".template", ".dist")


def redirect(launch: Launch) -> list[str]:
    """Return the ways round the gateway that are left."""
    given, loaded = launch.given, _in_env_files(launch)
    gaps = _gaps(launch, loaded)
    unknown = set(gaps)
    if any(name == "OPENAI_API_VERSION" or name.startswith("AZURE_OPENAI_") for name in given | loaded):
        unknown.add(OPENAI)  # In Node's SDK it would take the place of Azure's endpoint.
    for variable in filter(given.get, (*PROVIDERS, *_OTHER_VARIABLES)):
        launch.env[variable] = launch.address_for(given[variable], variable)
    for variable, provider in PROVIDERS.items():
        if given.get(variable) or variable in unknown:
            continue
        if variable != OPENAI or not given.get(_OLD_OPENAI):
            launch.env[variable] = launch.address_for(provider.url, variable, partial(_only_its_keys, variable, given))
        elif launch.is_limited:
            launch.env[variable] = launch.address_for(provider.url, variable, _either_of_two)
    launch.env |= past_proxies(given)
    return list(dict.fromkeys(gaps.values()))


def past_proxies(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep calls to the gateway from going to the command's proxy."""
    names = ("NO_PROXY", "no_proxy") if _names_a_proxy(env) else ()
    direct = {name: env.get(name) or env.get(name.swapcase(), "") for name in names}
    return {name: "*" if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",") for name, hosts in direct.items()}


def _names_a_proxy(env: Mapping[str, str]) -> bool:
    return any(name.lower().endswith(("http_proxy", "https_proxy", "all_proxy")) for name in env)


def _gaps(launch: Launch, loaded: dict[str, tuple[str, Path]]) -> dict[str, str]:
    """Say why calls may go round the gateway, by the variable that must then be left unset."""
    given, gaps = launch.given, {}
    seen = {name: value for name, (value, _) in loaded.items()} | given
    azure_key = seen.get("AZURE_OPENAI_API_KEY") or seen.get("AZURE_OPENAI_AD_TOKEN")
    if azure_key and not seen.get(_AZURE) and not given.get(OPENAI):
        gaps[OPENAI] = f"There is a key for Azure OpenAI, but no endpoint. Export {_AZURE}."
    elif seen.get(_AZURE) and seen.get("OPENAI_API_KEY", azure_key) != azure_key and OPENAI not in seen:
        gaps[OPENAI] = (
            "There are settings for both OpenAI and Azure OpenAI, whose SDKs share a variable. Unset the one that is "
            f"not used, or export {OPENAI}={PROVIDERS[OPENAI].url} if the agent is not in Node."
        )
    if is_on(seen.get("GOOGLE_GENAI_USE_VERTEXAI")) and not seen.get(VERTEX):
        gaps[VERTEX] = f"Calls go to Vertex AI. Export its address as {VERTEX}."
    if is_on(seen.get("LANGSMITH_GATEWAY")) and not (given.get(ANTHROPIC) and given.get(_OLD_OPENAI)):
        gaps[ANTHROPIC] = f"LangChain calls LangSmith's gateway. Export its addresses as {ANTHROPIC} and {_OLD_OPENAI}."
    if not given.get(ANTHROPIC) and (why := in_anthropic_profile(launch, seen)):
        gaps[ANTHROPIC] = why
    # Whether the command loads such a file cannot be known, and a variable that is set already would win over it.
    for name, (value, file) in loaded.items():
        why = f"{file} sets {name}, which the command may load. Export it."
        if name in _OTHER_VARIABLES or (name in PROVIDERS and value.rstrip("/") != PROVIDERS[name].url):
            gaps[name] = why
        if name == _OLD_OPENAI and not given.get(OPENAI):  # LiteLLM prefers the newer name.
            gaps[OPENAI] = why
        if name.upper() in ("HTTP_PROXY", "ALL_PROXY") and not _names_a_proxy(given):  # It would get our calls.
            gaps |= dict.fromkeys(PROVIDERS, why)
    return gaps


def in_anthropic_profile(launch: Launch, env: Mapping[str, str]) -> str:
    """Say so if a profile of Anthropic's SDKs names an address. They use it only if they are given no key."""
    folder = Path(env.get("ANTHROPIC_CONFIG_DIR") or launch.folder() / ".config/anthropic")
    profile = env.get("ANTHROPIC_PROFILE") or read_text(folder / "active_config").strip() or "default"
    url = read_json(folder / "configs" / f"{profile}.json").get("base_url") or PROVIDERS[ANTHROPIC].url
    if str(url).rstrip("/") == PROVIDERS[ANTHROPIC].url or any(map(env.get, PROVIDERS[ANTHROPIC].key_variables)):
        return ""
    return f"The Anthropic profile {profile} has a base_url of its own. Export it as {ANTHROPIC}."


def _in_env_files(launch: Launch) -> dict[str, tuple[str, Path]]:
    """Return each variable that a dotenv library may add, with its file. They look beside a script, and upwards."""
    scripts = [Path(word).absolute() for word in launch.command[1:] if re.fullmatch(r"[^\n]{1,200}\.\w{2,3}", word)]
    folders = dict.fromkeys(folder for path in (Path(".env").absolute(), *scripts) for folder in path.parents)
    files = [Path(file) for file in launch.option("--env-file", "--env-file-if-exists")]
    files += [file for folder in folders for file in sorted(folder.glob(".env*")) if file.suffix not in _NOT_LOADED]
    return {
        name: (value, file)
        for file in reversed(files)
        for name, value in read_env(file).items()
        if not launch.given.get(name)
    }


def _only_its_keys(variable: str, given: Mapping[str, str], path: str, headers: Mapping[str, str]) -> None:
    """Code such as `getenv(variable, another_host)` would have gone elsewhere, and only its key shows that."""
    provider = PROVIDERS[variable]
    keys = [*keys_in(headers).values(), *re.findall(r"[?&]key=([^&]+)", path)]
    exported = filterfalse(_NAMES_ITS_MAKER.match, (given.get(name, "").strip() for name in provider.key_variables))
    is_its_own = any(re.match(provider.key_shape, key) for key in keys) or any(key in keys for key in exported if key)
    if "api-version=" in path or not (is_its_own if keys else not format_of("POST", path.partition("?")[0])):
        raise ForeignKey(
            f"A request was not sent, because it does not seem to be meant for {provider.url}. "
            f"Export the address that the command should call as {variable}, or Azure's as AZURE_OPENAI_ENDPOINT."
        )


def _either_of_two(path: str, headers: Mapping[str, str]) -> NoReturn:
    raise UserError(
        "A request was not sent. With only OPENAI_API_BASE set, LiteLLM calls that address and OpenAI's SDK calls "
        f"OpenAI, and their requests look alike. Export the address that this command should call as {OPENAI}."
    )
