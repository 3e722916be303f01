"""`spinwatch up --gateway-port`, with keys."""

import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import anthropic
import openai
import pytest
import urllib3
from playwright.sync_api import expect

from spinwatch_collector.gateway.settings import GatewaySettings
from spinwatch_collector.gateway.team import upstreams_in
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.ledger import open_ledger
from tests import clickhouse_front
from tests.collector.gateway.support import DEAR, DEAR_USD, HELLO, post
from tests.collector.gateway.test_wrap import WORKERS
from tests.dashboard.browsing import visit
from tests.harness import Server, environment, free_port, spinwatch, wait_for
from tests.instrument.provider import Answer, chat, claude, events, user, whole

HELD, TOKEN = "the-providers/own-0123456789", "operators-token"
AGENT = """
import sys, time, openai, spinwatch.auto

@spinwatch.tool
def look(shelf):
    time.sleep(0.05 * (shelf == 2))
    return f"Shelf {shelf} is full."

def work():
    messages = [{"role": "user", "content": "Count."}]
    for _ in range(3):
        said = openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
        messages += [said] + [
            {"role": "tool", "tool_call_id": call.id, "content": look(**eval(call.function.arguments))}
            for call in said.tool_calls or ()
        ]
    spinwatch.record_guard("counted", "pass")

if sys.argv[1] == "named":
    with spinwatch.run("depot"):
        work()
else:
    work()
"""


class Team(Server):
    def __enter__(self):
        super().__enter__()
        self.gateway = self.wait_for_output(r"Gateway +(\S+)")[1]
        return self

    def keys(self, method, path="", token=None, **body):
        headers = self.authorization if token is None else {"authorization": f"Bearer {token}"}
        return urllib3.request(method, f"{self.otlp_url}/keys{path}", json=body or None, headers=headers, timeout=60)

    def ask(self, key, path="/openai/chat/completions", body=HELLO, headers=None):
        return post(self.gateway + path, body, {"authorization": f"Bearer {key}"} | (headers or {}))

    def run(self, run_id, **wanted):
        def found():
            return next((r for r in self.runs() if r.items() >= ({"run_id": run_id} | wanted).items()), None)

        return wait_for(found)


@pytest.fixture(scope="module")
def team(running_upstream, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("team"), running_upstream.url
    (folder / "spinwatch.toml").write_text(
        "".join(
            f'[gateway.upstreams.{name}]\nurl = "{base}"\nkey_env = "HELD"\n'
            for name, base in {"openai": f"{url}/v1", "anthropic": url, "gemini": url}.items()
        )
    )
    env = {"HELD": HELD, "SPINWATCH_TOKEN": TOKEN, "SPINWATCH_SENDER_TOKEN": "senders"}
    with Team(folder / "data", "--gateway-port", 0, "--config", folder / "spinwatch.toml", env=env) as team:
        yield team


def test_a_key_from_its_creation_to_its_revocation(team, upstream):
    def keys(*arguments):
        return spinwatch("keys", *arguments, "--url", team.otlp_url, env=team.env).stdout

    new = json.loads(keys("create", "--max-cost", 0.15, "--json"))
    client = openai.OpenAI(base_url=f"{team.gateway}/openai", api_key=new["key"])
    upstream.answer = lambda body: chat(f"My key is {new['key']}, and theirs {HELD}", usage=DEAR)
    client.chat.completions.create(**HELLO)
    assert [team.ask(new["key"]).status for _ in range(2)] == [200, 402]
    assert {request.headers["authorization"] for request in upstream.requests} == {f"Bearer {HELD}"}
    assert team.run(new["run_id"], llm_calls=2, stopped_by="max_cost")["cost_usd"] == pytest.approx(0.2)
    assert {"$0.20", "spent", "$0.15"} <= set(
        next(row for row in keys("list").splitlines() if new["id"] in row).split()
    )
    keys("revoke", new["id"])
    assert [team.ask(key).status for key in (new["key"], new["key"][:-1], HELD, "")] == [401] * 4
    stored = str(team.sql("SELECT * FROM spans")) + team.output
    stored += "".join(file.read_text("latin-1") for file in team.data.glob("gateway.*"))
    assert "My key is" in stored and new["key"] not in stored and HELD not in stored


def test_the_providers_key_goes_where_each_expects_it_and_never_comes_back(team, upstream):
    key = team.keys("POST").json()["key"]
    upstream.will_answer(claude(), whole({}), whole({"error": {"message": f"Incorrect key: {HELD}"}}, 401))
    anthropic.Anthropic(base_url=f"{team.gateway}/anthropic", auth_token=key).messages.create(**HELLO, max_tokens=9)
    post(f"{team.gateway}/gemini/v1beta/models/gemini-2.5-pro:generateContent?key={key}&alt=json", {"contents": []})
    assert team.ask(key).json() == {"error": {"message": "Incorrect key: [masked]"}}
    to_claude, to_gemini, _ = upstream.requests
    upstream.will_answer(Answer([json.dumps(HELD).replace("/", "\\/").encode()], 401))
    assert team.ask(key).json() == "[masked]"
    assert to_claude.headers["x-api-key"] == to_gemini.headers["x-goog-api-key"] == HELD
    assert to_gemini.path == "/v1beta/models/gemini-2.5-pro:generateContent?alt=json"
    assert not any(key in str(request.headers) for request in upstream.requests)
    upstream.will_answer(late := events({"error": {"message": f"Incorrect key: {HELD}"}}))
    late.headers["x-used-key"] = HELD
    reply = team.ask(key, body=HELLO | {"stream": True})
    assert b"Incorrect key" in reply.data and HELD not in f"{reply.data} {reply.headers}"


def test_the_providers_key_is_masked_across_chunks_and_no_reply_is_compressed(team, upstream):
    start, arrived = b'data: {"error": "Incorrect key: ', threading.Event()
    upstream.will_answer(answer := events())
    answer.chunks = [start + HELD[:9].encode(), lambda _: arrived.wait(60), HELD[9:].encode() + b'"}\n\n']
    headers = {"x-api-key": team.keys("POST").json()["key"], "accept-encoding": "gzip"}
    reply = post(f"{team.gateway}/anthropic/v1/messages", HELLO | {"max_tokens": 9}, headers, preload_content=False)
    assert reply.read(len(start)) == start
    arrived.set()
    assert reply.read() == b"*" * len(HELD) + b'"}\n\n'
    assert upstream.requests[0].headers["accept-encoding"] == "identity"


def test_only_routes_that_are_metered_or_free_are_passed(team, upstream):
    key = team.keys("POST").json()["key"]
    for path in ("/batches", "/images", "/files/%2e%2e/chat/completions", "/batches%3F/chat/completions", ""):
        assert team.ask(key, f"/openai{path}").status == 403, path
    assert team.ask(key, "/elsewhere/chat/completions").status == 404
    headers = {"authorization": f"Bearer {key}"}
    got = [urllib3.request("GET", f"{team.gateway}/openai/{path}", headers=headers) for path in ("files", "models")]
    assert [reply.status for reply in got] == [403, 200] and [seen.path for seen in upstream.requests] == ["/v1/models"]


def test_the_route_for_orchestrators(team):
    assert [team.keys("POST", token=token).status for token in ("", "senders")] == [401, 403]
    for body, words in [({"max_cost": -1}, "above 0"), ({"max_cots": 1}, "max_cots"), ({"per": "day"}, "name")]:
        assert (reply := team.keys("POST", **body)).status == 400 and words in reply.json()["message"]
    new = team.keys("POST", max_calls=4).json()
    assert team.keys("GET", f"/{new['id']}").json()["limits"]["max_calls"] == 4
    assert team.keys("DELETE", f"/{new['run_id']}").json()["state"] == "revoked"
    assert team.keys("DELETE", "/nothing").status == 404
    assert new["id"] in (listed := team.keys("GET").data.decode()) and new["key"] not in listed


def test_an_agents_key_has_a_run_for_each_conversation_or_session(team, upstream):
    new = team.keys("POST", agent="support", per="day", max_calls=5).json()
    longer = HELLO | {"messages": [user("Hello"), {"role": "assistant", "content": "Fine."}, user("More")]}
    other = HELLO | {"messages": [user("Something else")]}
    replies = [team.ask(new["key"], body=body) for body in (HELLO, longer, other)]
    replies += [team.ask(new["key"], body=body, headers={"x-session-id": "s"}) for body in (HELLO, other, other)]
    runs = [reply.headers["spinwatch-run"] for reply in replies]
    assert [runs.index(run) for run in runs] == [0, 0, 2, 3, 3, 3] and new["run_id"] is None
    assert replies[-1].status == 402 and b"5 calls today" in replies[-1].data
    assert team.run(runs[-1], llm_calls=2, stopped_by="max_calls")["agent"] == "support"


def test_a_stalled_conversation_stays_stopped_and_one_that_begins_alike_goes_on(team, upstream):
    key = team.keys("POST", agent="nightly", per="day", patience=3).json()["key"]

    def ask(commands):
        messages = [user("Count the rows.")]
        for command in commands:
            said = f"I will run this, and see what it prints.\n```bash\n{command}\n```"
            upstream.answer = lambda _, said=said: chat(said)
            yield team.ask(key, body=HELLO | {"messages": messages}).status
            messages += [{"role": "assistant", "content": said}, user(f"Error: {command}: No such file or directory")]

    assert list(ask(["ls", *["cat conf"] * 7]))[-2:] == [402, 402]
    assert list(ask(["ls", "cat conf", "wc a.csv", "wc b.csv"])) == [200] * 4


def test_a_refusal_lands_on_the_conversation_that_it_stopped(team, upstream):
    key = team.keys("POST", agent="night", per="day", max_calls=1).json()["key"]
    longer = HELLO | {"messages": [user("Hello"), {"role": "assistant", "content": "Fine."}, user("More")]}
    replies = [team.ask(key, body=body) for body in (HELLO, longer, longer)]
    [run_id] = {reply.headers["spinwatch-run"] for reply in replies}
    assert team.run(run_id, llm_calls=1, stopped_by="max_calls")


def test_a_call_that_waits_for_room_is_refused_once_its_key_is_revoked(team, upstream):
    new, release = team.keys("POST", max_cost=0.005).json(), threading.Event()
    upstream.answer = lambda body: release.wait(60) and chat("Cheap.")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(team.ask, new["key"])
        wait_for(lambda: upstream.requests)
        second = pool.submit(team.ask, new["key"])
        assert not wait([second], timeout=0.5).done
        team.keys("DELETE", f"/{new['id']}")
        release.set()
    assert (first.result().status, second.result().status, len(upstream.requests)) == (200, 401, 1)


@pytest.mark.parametrize("way", ["bare", "named"])
def test_an_agent_that_also_has_the_import_is_counted_once(team, upstream, way):
    """The bare one is wrapped, which also shows its run going to the collector."""
    looks = [chat(calls=[("look", {"shelf": shelf}) for shelf in pair], usage=DEAR) for pair in ((1, 2), (3, 4))]
    upstream.will_answer(whole({"error": {"message": "Busy."}}, 500), *looks, chat("Done.", usage=DEAR))
    before = {run["run_id"] for run in team.runs()}
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": team.otlp_url, "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20senders"}
    env |= {"OPENAI_API_KEY": team.keys("POST").json()["key"]} | upstream.variables | team.env
    command = [sys.executable, "-c", AGENT, way]
    if way == "bare":
        done = spinwatch("wrap", "--data", team.data, "--url", team.otlp_url, "--", *command, env=env)
        assert "3 model calls, cost $0.30" in done.stderr and f"{team.dashboard_url}/run?id=" in done.stderr
    else:
        subprocess.run(command, env=environment(env | {"OPENAI_BASE_URL": f"{team.gateway}/openai"}), check=True)
    both = "SELECT count() AS n FROM spans WHERE kind = 'llm' AND run_id = '{}'"
    [run_id] = {run["run_id"] for run in team.runs() if run["tool_calls"]} - before
    wait_for(lambda: team.run(run_id)["span_count"] >= 17)
    run = team.run(run_id)
    assert team.sql(both.format(run_id)) == [{"n": 8}]
    assert (run["llm_calls"], run["failed_calls"], run["tool_calls"], len(run["guards"])) == (3, 1, 4, 1)
    assert run["cost_usd"] == pytest.approx(3 * DEAR_USD)


def test_a_wrapped_command_that_calls_the_team_gateway_is_counted_once(team, upstream):
    new, before = team.keys("POST").json(), {run["run_id"] for run in team.runs()}
    env = upstream.variables | team.env | {"OPENAI_BASE_URL": f"{team.gateway}/openai", "OPENAI_API_KEY": new["key"]}
    done = spinwatch(
        "wrap",
        "--url",
        team.otlp_url,
        "--max-calls",
        2,
        sys.executable,
        "-c",
        WORKERS,
        env=env | {"XDG_DATA_HOME": team.data / "home"},
    )
    assert "2 calls, cost $0.20, stopped by --max-calls." in done.stderr and done.returncode == 3
    assert f"spinwatch show {new['run_id'][:8]}" in done.stderr
    team.run(new["run_id"], llm_calls=2)
    assert sum(run["llm_calls"] for run in team.runs() if run["run_id"] not in before) == 2


def test_two_gateways_on_one_clickhouse_server_count_a_call_once(upstream, tmp_path):
    (config := tmp_path / "spinwatch.toml").write_text(f'[gateway.upstreams.openai]\nurl = "{upstream.url}/v1"')
    url = f"http://127.0.0.1:{(port := free_port())}/team"
    behind = Team(tmp_path / "behind", "--clickhouse", url, "--no-dashboard", "--gateway-port", 0, "--config", config)
    with clickhouse_front.running(tmp_path / "server", port), behind:
        new = behind.keys("POST").json()
        env = upstream.variables | {"OPENAI_BASE_URL": f"{behind.gateway}/openai", "OPENAI_API_KEY": new["key"]}
        store = "--data", tmp_path / "front", "--clickhouse", url.replace("127.0.0.1", "localhost")
        code = f"import openai; openai.OpenAI().chat.completions.create(**{HELLO})"
        done = spinwatch("wrap", *store, sys.executable, "-c", code, env=env)
        assert f"recorded 1 call: spinwatch show {new['run_id'][:8]}" in done.stderr, done.stderr
        behind.run(new["run_id"], llm_calls=1)
        assert sum(run["llm_calls"] for run in behind.runs()) == 1


def test_a_locked_ledger_holds_up_no_call_and_is_written_later(team, upstream):
    new = team.keys("POST", max_calls=2).json()
    with closing(sqlite3.connect(team.data / "gateway.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert [team.ask(new["key"]).status for _ in range(3)] == [200, 200, 402]
    wait_for(lambda: team.keys("GET", f"/{new['id']}").json()["used"]["calls"] == 2, 30)


def test_a_backup_holds_the_keys_and_restoring_it_frees_none(team, upstream, tmp_path):
    kept, revoked = (team.keys("POST", max_cost=1).json() for _ in range(2))
    team.ask(kept["key"])
    team.keys("DELETE", f"/{revoked['id']}")
    assert spinwatch("backup", file := tmp_path / "b.zip", "--url", team.otlp_url, env=team.env).returncode == 0
    team.ask(kept["key"])
    team.keys("DELETE", f"/{kept['id']}")
    for store in (("--url", team.otlp_url), ("--data", tmp_path / "new")):
        assert spinwatch("restore", file, *store, env=team.env).returncode == 0
    for folder, expected in [(team.data, ("revoked", 2)), (tmp_path / "new", ("active", 1))]:
        with open_ledger(folder) as ledger:
            key = ledger.find(kept["key"])
            assert (key.state, key.used.calls, ledger.find(revoked["key"]).state) == (*expected, "revoked")


def test_the_page_creates_and_revokes_a_key_and_the_run_page_shows_a_refusal(team, upstream, page):
    def count():
        return len(team.keys("GET").json()["keys"])

    before, dollars = count(), page.get_by_role("textbox", name="Dollars")
    visit(page, team, "keys")
    page.get_by_role("textbox", name="Agent").fill("<b>**night**</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status").filter(has_text="one run of <b>**night**</b>")).to_contain_text("no limit")
    page.get_by_role("button", name="Change it").click()
    for typed, said in [("1,000", "Dollars must be a plain number"), ("0,05", "refused at $0.050")]:
        dollars.fill(typed)
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_text(said)).to_be_visible()
    assert count() == before
    page.get_by_role("button", name="Create key").dblclick()
    expect(page.get_by_text(f"{team.gateway}/openai")).to_be_visible()
    key = page.get_by_text("sk-spinwatch-").inner_text()
    page.get_by_role("button", name="Done").click()
    assert team.ask(key, body=HELLO | {"model": "my-own"}).status == 402
    assert [team.ask(key).status for _ in range(2)] == [200, 402] and count() == before + 1
    row = page.get_by_role("row").filter(has_text="<b>**night**</b>")
    expect(row).to_contain_text("Spent")
    expect(row).to_contain_text("There is no price for my-own")
    key_id = row.locator("code").inner_text()
    row.get_by_role("button", name="Revoke").click()
    page.get_by_role("button", name="Revoke this key").click()
    expect(row).to_contain_text("Revoked")
    assert team.ask(key).status == 401 and key not in page.content()
    run = team.run(team.keys("GET", f"/{key_id}").json()["run_id"], stopped_by="max_cost")
    assert "Stopped after spending $0.10; the limit is $0.050." in visit(page, team, f"run?id={run['run_id']}")


def test_spending_survives_a_kill_with_a_call_in_flight(team, upstream):
    new, release = team.keys("POST", max_cost=3.5 * DEAR_USD).json(), threading.Event()
    assert [team.ask(new["key"]).status for _ in range(2)] == [200, 200]
    assert not team.run(new["run_id"], llm_calls=2)["cost_is_lower_bound"]
    upstream.answer = lambda body: release.wait(60) and chat("Late.")
    with ThreadPoolExecutor() as pool:
        pool.submit(team.ask, new["key"])
        wait_for(lambda: len(upstream.requests) == 3)
        team.process.kill()
        team.process.wait()
    release.set()
    upstream.reset()
    stored = json.loads(spinwatch("runs", "--data", team.data, "--json").stdout)["runs"]
    assert [run["cost_is_lower_bound"] for run in stored if run["run_id"] == new["run_id"]] == [True]
    team.__enter__()
    used = team.keys("GET", f"/{new['id']}").json()["used"]
    assert (used["cost_usd"], used["calls"], used["estimated"]) == (pytest.approx(3 * DEAR_USD), 3, True)
    assert [team.ask(new["key"]).status for _ in range(2)] == [200, 402]


@pytest.mark.parametrize(
    ("upstreams", "words"),
    [
        ({}, r"needs a \[gateway.upstreams.NAME\]"),
        ({"openai": {"url": "http://127.0.0.1:9", "key_env": "NOT_SET_HERE"}}, "NOT_SET_HERE is not set"),
        ({"openai": {"url": "127.0.0.1:9"}}, "gateway.upstreams.openai.url must be"),
    ],
)
def test_a_mistake_in_the_settings_is_named(upstreams, words):
    with pytest.raises(UserError, match=words):
        upstreams_in(GatewaySettings(upstreams=upstreams))
