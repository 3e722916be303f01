import json

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spinwatch
from spinwatch.core import attributes as attr
from spinwatch.core import privacy
from spinwatch.core.privacy import cap, mask, scrub
from spinwatch_collector.inputs.privacy import _words_in as collectors_search
from tests.instrument.provider import KEY, chat, system, user, whole

SECRET = "A1B2C3D4E5F6G7H8"  # made up, and joined to each prefix here so that scanners pass this file


@pytest.mark.parametrize(
    "template",
    [
        "use sk-proj-{}",
        '{{"out": "line\\nsk-ant-{}"}}',
        "ghp_{}",
        "AKIA{} is the id",
        "AIza{}",
        "xoxb-{}",
        "Authorization: Bearer {}",
        '"Authorization": "Basic {}"',
        "postgres://ann:{}@db/app",
        "OPENAI_API_KEY={}",
        "OPENAI_API_KEY=--{}",
        "AWS_SECRET_ACCESS_KEY = {}",
        '{{"password": "two words {}"}}',
        '{{\\"access_token\\":\\"{}\\"}}',
        "https://example.com/?token={}&page=2",
        "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{}\n-----END PGP PRIVATE KEY BLOCK-----",
        "openai\tsk-{}",
        "\x1b[31msk-{}\x1b[0m",
        "\x1b[1mpassword\x1b[0m: \x1b[32m{}\x1b[0m",
        "?next=a%3Dsk-{}",
        "gsk_{}",
        "TOKEN_URL=https://example.com/?token={}",
        "wrong password password={}",
        "password    = {}",
        "password\t=\t{}",
        "'password' => '{}'",
        'password: str = "{}"',
        'api_key: str | None = "{}"',
        'password := "{}"',
        'password = b"{}"',
        r'{{"password": "a\"b {}"}}',
        'os.environ["DB_PASSWORD"] = "{}"',
        "mysql --password {} shop",
        "deploy --api-key '{}'",
        "curl -u bob:{} https://example.com",
        "curl -s https://example.com \\\n  --user 'bob:{}'",
        "https://example.com/v1/models?key={}&alt=sse",
        "SECRET_KEY_BASE={}",
        "secret_key_base: {}",
        "DB_PASSWORD_STAGING={}",
        "DB_PASS={}",
        "AccountName=shop;AccountKey={};",
        "postgres://ann:p@{}@db/app",
        "Authorization: Token {}",
        '{{"x-api-key": ["{}"]}}',
        "Incorrect API key provided: {}.",
    ],
)
@pytest.mark.parametrize("search", [privacy.each_word_in, collectors_search])
def test_secrets_are_masked_also_within_json(template, search, monkeypatch):
    monkeypatch.setattr(privacy, "words_in", search)
    text = "İ " + template.format(SECRET)
    for written in (text, json.dumps(text), json.dumps(json.dumps(text))):
        masked = mask(written)
        assert SECRET not in masked
        assert "[masked]" in masked
        assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "a risk-adjusted-return-on-capital task-management-software-list",
        '{"max_tokens": 100000, "token_count": 1234567}',
        "password = read_password(prompt)",
        "The bearer responsible for the secret is in Asia.",
        "https://example.com:8443/a@b",
        "TOKEN_LIMIT=100000 PASSWORD_FILE=/run/secrets/db",
        "def login(user: str, password: str, token: Token | None = None): self.token = self.next_token",
        "if token == 'number': use(Token::Number). Unexpected token: 'identifier'",
        "docker run -u 1000:1000 app --token $GITHUB_TOKEN --password --verbose",
        "sorted(rows, key=operator.itemgetter) and a token becomes invalid",
    ],
)
def test_ordinary_text_is_kept(text):
    assert mask(text) == text


@settings(derandomize=True)
@given(st.text(min_size=60, max_size=400), st.integers(60, 300))
def test_a_cap_keeps_both_ends_within_the_limit(text, limit):
    capped = cap(text, limit)
    assert len(capped) <= limit
    assert capped == text if len(text) <= limit else "[cut by spinwatch" in capped
    assert (capped[0], capped[-1]) == (text[0], text[-1])


@pytest.mark.parametrize("padding", [1_000, 100_000])
def test_a_cut_does_not_expose_half_a_secret(padding):
    for offset in range(55, 85):
        assert SECRET[:4] not in scrub(f"{' ' * offset}sk-{SECRET}{' ' * padding}", 200)


def converse(provider, word):
    @spinwatch.tool
    def look(text):
        raise ValueError(text)

    provider.will_answer(chat(word, calls=[("read", {"text": word})]), whole({"error": {"message": word}}, 400))
    with pytest.raises(openai.BadRequestError), spinwatch.run("private"):
        messages = [system(word), user(word)]
        messages += [asked := provider.ask(messages)]
        with pytest.raises(ValueError, match=word):
            look(word)
        spinwatch.record_guard("quote", "modify", word, before=word, after=word)
        provider.ask([*messages, {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": word}])


def test_secrets_are_masked_wherever_content_goes(provider, recorded):
    converse(provider, f"sk-{SECRET}")
    assert SECRET not in recorded.text
    assert KEY not in recorded.text
    assert recorded.text.count("[masked]") > 8


def test_a_key_that_the_provider_quotes_back_is_hidden(provider, recorded):
    provider.will_answer(whole({"error": {"message": f"Incorrect key {KEY}"}}, 401))
    with pytest.raises(openai.AuthenticationError):
        provider.ask([user("Hi")])
    assert "Incorrect key [masked]" in recorded.text


def test_the_agents_own_key_is_masked_wherever_it_turns_up(provider, recorded):
    converse(provider, KEY)
    assert KEY not in recorded.text


def test_one_setting_sends_hashes_and_no_content(provider, recorded, monkeypatch):
    monkeypatch.setenv("SPINWATCH_CONTENT", "false")
    converse(provider, "confidential")
    assert "confidential" not in recorded.text
    assert [bool(call[attr.SEGMENTS]) for call in recorded.calls] == [True, True]
    assert all(tool[attr.FINGERPRINT] for tool in recorded.tools)
    assert recorded.guards[0][attr.GUARD_VERDICT] == "modify"
