import pytest

from spinwatch.core.vendors import programs
from spinwatch.core.vendors.models import CacheRules, is_local, model


@pytest.mark.parametrize(
    ("provider", "server", "name"),
    [
        ("ollama", "", "octopus-v2"),
        ("openai", "localhost", "octopus-v2"),
        ("", "", "qwen3-32b-q4_k_m.gguf"),
        ("openai", "", "models/Qwen3.5-27B-Claude-4.6-Opus-Distilled.Q4_K_M.gguf"),
        ("openai", "192.168.1.20", "qwen3.5-27b-claude-4.6-opus-distilled"),
        ("openai", "127.0.0.1", "gpt-oss-20b"),
        ("litellm", "", "ollama_chat/llama3.2"),
        ("openai", "", "qwen3:14b"),
        ("ollama", "localhost", "claude-sonnet-4-5"),  # a copy under that name, made for a client that insists on it
    ],
)
def test_a_local_model_has_no_makers_rules(provider, server, name):
    assert is_local(provider, server, name)
    known = model(name, provider, server)
    assert not known.maker
    assert known.cache._replace(lifetime_seconds=None) == CacheRules()


@pytest.mark.parametrize(
    ("provider", "server", "name"),
    [
        ("anthropic", "127.0.0.1", "claude-sonnet-4-5"),
        ("openai", "litellm", "o3"),
        ("openai", "", "qwen3-32b"),
        ("openai", "api.groq.com", "llama-3.3-70b-versatile"),
        ("ollama", "ollama.com", "gpt-oss:120b"),
        ("ollama", "localhost", "gpt-oss:120b-cloud"),
    ],
)
def test_a_hosted_model_is_not_local_even_behind_a_proxy(provider, server, name):
    assert not is_local(provider, server, name)


def test_a_name_that_only_contains_a_familys_is_not_of_it():
    assert [model(name).maker for name in ("octopus-v2", "sonnet18-poetry", "yolo3", "engrokked")] == [""] * 4


@pytest.mark.parametrize(
    "name",
    [
        "claude-opus-4.6",
        "Claude Opus 4.6",
        "claude-4.6-opus",
        "eu.anthropic.claude-opus-4-6-v1",
        "x/claude-opus-4-6[1m]",
    ],
)
def test_every_spelling_has_the_same_rules(name):
    assert model(name) == model("claude-opus-4-6") != model("claude-opus-4-7")


def test_the_host_can_shorten_a_lifetime():
    lifetimes = [model(name, "azure.ai.openai").cache.lifetime_seconds for name in ("gpt-5.4", "gpt-5.5")]
    assert lifetimes == [300, model("gpt-5.4").cache.lifetime_seconds]


def test_a_program_is_known_by_its_service_or_its_user_agent():
    assert programs.named("codex_exec") is programs.by_user_agent("Codex_cli_rs/0.130") is programs.CODEX
    assert programs.named("Claude Code") is programs.by_user_agent("claude-cli/2.1.358") is programs.CLAUDE_CODE
    assert programs.named("codexterity") is programs.by_user_agent("curl/8") is None
