"""What is known about each family of models, and whether a call went to the user's own server.

Prices are not here: they come from genai-prices. To add a model or change its cache rule, edit `_MODELS`.
"""

import re
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple

_MINUTES, _DAY = 60, 86_400


class CacheRules(NamedTuple):
    minimum_tokens: int = 0  # a shorter prompt is never cached
    lifetime_seconds: int | None = None  # since the last use
    strict: bool = False  # it caches only what the request marks, and drops it exactly on time
    block_tokens: int = 0  # the end of a prompt is cached only once it fills a block
    drops_thinking: bool = True  # by default, the thinking of earlier turns goes once a new user message follows
    step_tokens: int = 1  # a hit is counted in multiples of this
    extended_retention: bool = False  # a request can ask for a day's lifetime at no charge


class Model(NamedTuple):
    family: str = ""
    maker: str = ""  # as genai-prices names it
    closed: bool = False  # its weights are not published, so any other host resells its maker's service
    cache: CacheRules = CacheRules()
    keeps_thinking: str = ""  # the maker's models that keep the thinking of earlier turns


class Release(NamedTuple):
    """`gpt-5.4-mini-2026-03-17` is version (5, 4) of the line ("gpt", "mini")."""

    line: tuple[str, ...]
    version: tuple[int, ...]


def _claude(minimum_tokens: int, *, drops_thinking: bool = False) -> Model:
    cache = CacheRules(minimum_tokens, 5 * _MINUTES, strict=True, drops_thinking=drops_thinking)
    return Model("Claude", "anthropic", True, cache, "Opus 4.5, Sonnet 4.6 and later")


def _gpt(lifetime: int, *, step_tokens: int = 128, drops_thinking: bool = True) -> Model:
    cache = CacheRules(1024, lifetime, drops_thinking=drops_thinking, step_tokens=step_tokens)
    return Model("GPT", "openai", True, cache._replace(extended_retention=lifetime == _DAY), "GPT-5.6 and later")


def _gemini(block_tokens: int) -> Model:
    return Model("Gemini", "google", True, CacheRules(block_tokens, block_tokens=block_tokens, drops_thinking=False))


# The first match wins. A pattern matches whole words of a name in which every separator is a hyphen.
_MODELS = {
    # Open weights come first, because a fine-tune is often named after the model that taught it.
    r"(qwen|llama|gemma|deepseek|glm|kimi|phi|mistral)\d*|gpt-oss": Model(),
    r"haiku-4-5": _claude(4096, drops_thinking=True),
    r"opus-4-[56]": _claude(4096),
    r"opus-4-7": _claude(2048),
    r"3(-5)?-haiku": _claude(2048, drops_thinking=True),
    r"(claude-[a-z]+|opus|sonnet|haiku)-[5-9]": _claude(512),
    r"(opus|sonnet)-4-[6-9]": _claude(1024),
    r"claude\d*|^(opus|sonnet|haiku)": _claude(1024, drops_thinking=True),
    r"gemini-2": _gemini(2048),
    r"gemini": _gemini(4096),
    r"gpt-(5-[6-9]|[6-9])": _gpt(30 * _MINUTES, step_tokens=1, drops_thinking=False),
    r"gpt-(4-1|5(-[1-5])?)-(mini|nano)": _gpt(5 * _MINUTES),
    r"gpt-(4-1|5)": _gpt(_DAY),
    r"o\d|gpt-\d\w*|chatgpt|codex": _gpt(5 * _MINUTES),
    r"gpt-(image|audio|realtime|chat)|text-embedding-(3|ada)": Model("GPT", "openai", True),
    r"grok": Model("Grok", "x-ai", True),
}
_OWN_SERVERS = re.compile(r"llama[._-]?cpp|llamafile|ollama|vllm|mlx|lm[._-]?studio|sglang|^local")
_OWN_WEIGHTS = re.compile(r"\.gguf$|-gguf\b|:(latest|[\d.x]+b\b)")  # a file, or a tag of Ollama's
_CLAUDE_BY_VERSION = re.compile(r"claude-([4-9](?:-\d)?)-(opus|sonnet|haiku)")
DATE = re.compile(r"-(20\d\d-?\d\d-?\d\d|\d\d-20\d\d|\d{4})\b")
_LABELS = re.compile(r"-(latest|preview|exp|1m|v\d-0|(?<=\d-)v\d)\b")  # 1m is a window, and v1:0 is Bedrock's
_BESIDE_VERSION = re.compile(r"(?<=\b[a-z])(?=\d)|(?<=\d)(?=o\b)")  # as in o3, v4 and 4o


def spelled(name: str) -> str:
    """Return one spelling for `claude-opus-4.6`, `Claude Opus 4.6` and `claude-4.6-opus`."""
    return _CLAUDE_BY_VERSION.sub(r"claude-\2-\1", re.sub(r"[^a-z0-9]+", "-", name.lower()))


@lru_cache(maxsize=4096)
def release(name: str) -> Release:
    words = _BESIDE_VERSION.sub("-", DATE.sub("", _LABELS.sub("", spelled(name)))).strip("-").split("-")
    line = tuple(word for word in words if not word.isdecimal())
    version = [int(word[:4]) for word in words if word.isdecimal()]
    if line[:1] in (("opus",), ("sonnet",), ("haiku",)):
        line = ("claude", *line)
    return Release(line, (*version, 0)[:2] if version else ())


@lru_cache(maxsize=1024)
def model(name: str, provider: str = "", server: str = "") -> Model:
    """An unknown model has no rules, and nor has a local one: its server keeps a prompt until it needs the room."""
    if provider == "ollama":
        return Model(cache=CacheRules(lifetime_seconds=5 * _MINUTES))  # it unloads an idle model
    known = Model() if is_local(provider, server, name) else _by_name(name)
    if provider.startswith("azure") and known.cache.extended_retention and "gpt-5-5" not in spelled(name):
        return known._replace(cache=known.cache._replace(lifetime_seconds=5 * _MINUTES))
    return known


@lru_cache(maxsize=1024)
def is_local(provider: str, server: str, model: str) -> bool:
    """Say whether the user runs the model. At a private address, a closed model can only be behind a proxy."""
    if server and not is_private(server):
        return False
    name = model.lower()
    route = re.split("[/:]", name)[0] if "/" in name or ":" in name else ""
    if _OWN_SERVERS.search(provider.lower()) or _OWN_SERVERS.search(route) or _OWN_WEIGHTS.search(name):
        return not name.endswith("cloud")  # Ollama passes such a model on to its own service
    return bool(server) and not _by_name(name).closed


def is_private(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.lower().endswith((".local", ".internal", ".localhost", ".lan"))


def _by_name(name: str) -> Model:
    words = spelled(name.rpartition("/")[2])
    return next((known for pattern, known in _MODELS.items() if re.search(rf"\b(?:{pattern})\b", words)), Model())
