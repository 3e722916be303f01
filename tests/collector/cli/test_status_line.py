import json
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from spinwatch_collector.inputs.files import source
from spinwatch_collector.service.live_session import standing
from spinwatch_queries import units
from tests.collector.inputs.files.logs import ClaudeLog
from tests.harness import environment, spinwatch

SECRET = "the walrus"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache" / "spinwatch" / "statusline"


def shown(given, *options):
    data = given if isinstance(given, bytes) else json.dumps(given, default=str).encode()
    command = [sys.executable, *options, "-m", "spinwatch_collector", "statusline"]
    done = subprocess.run(command, input=data, env=environment({"TZ": "UTC"}), capture_output=True, check=True)
    [line] = done.stdout.decode().splitlines()
    assert options or not done.stderr
    return done.stderr.decode() if options else line


def working(turns, log=None, failing=0):
    log = log or ClaudeLog().user(f"Find {SECRET}", cwd=f"/home/{SECRET}")
    for n in range(len(log.lines), len(log.lines) + turns + failing):
        fails = turns <= 0
        name, turns = f"{log.agent}{n}", turns - 1
        log.reply(name, f"Looking for {SECRET}.", output=1, stop=None, read=1000 * n)
        log.reply(name, tool=(name, "Bash", {"command": f"cat {SECRET} {fails or n}"}), read=1000 * n)
        log.result(name, f"Error: no such file {SECRET}" if fails else f"{SECRET} is in part {n}", error=fails)
    return log


def test_the_line_gives_the_cost_the_context_the_cache_and_the_limits(tmp_path):
    log = ClaudeLog(start=datetime.now(UTC) - timedelta(minutes=10)).user("Go")
    path = log.reply("a", "Done.", read=90_000, long=9987).write(tmp_path / "main.jsonl")
    resets = time.time() + 600
    limits = {"five_hour": {"used_percentage": 91.2, "resets_at": resets}, "seven_day": {"used_percentage": 7}}
    given = {"transcript_path": path, "context_window": {"context_window_size": 200_000}, "rate_limits": limits}
    cold = log.now + timedelta(seconds=3599)
    assert shown(given) == (
        f"$0.087 · context 100k (50%), $0.030 a turn · cache cold at {cold:%H:%M}, then $0.60"
        f" · 5-hour limit 91% until {datetime.fromtimestamp(resets, UTC):%H:%M} · weekly limit 7%"
    )
    assert shown({"transcript_path": path, "prompt_cache": {"expires_at": 5}}).endswith("cache cold, next turn $0.60")

    log.add("system", subtype="compact_boundary").write(path)
    assert shown({"transcript_path": path}) == "≥ $0.087 · just compacted"
    log.reply("b", "Done.", write=2000).write(path)
    imported = shown({"transcript_path": path}, "-X", "importtime")
    assert "live_session" in imported
    assert not [name for name in ("genai_prices", "pydantic", "typer", "clickhouse", "protobuf") if name in imported]


@pytest.mark.parametrize("given", [b"", b"[]", b"\xff", b'{"transcript_path": 3}', b"[" * 10**5])
def test_bad_input_gives_one_line(given):
    assert shown(given).startswith("spinwatch: Expected Claude Code's status-line JSON on standard input")


def test_a_transcript_that_is_not_there_yet_has_no_cost(tmp_path):
    assert shown({"transcript_path": tmp_path / "new.jsonl"}) == shown({}) == "no calls recorded yet"


def test_a_growing_session_agrees_with_check_and_none_of_its_text_is_kept(tmp_path, cache):
    (tmp_path / "spinwatch.toml").write_text('[[prices]]\nmodel = "claude-*"\ninput = 7\noutput = 9')
    log = working(70).reply("task", tool=("task", "Task", SECRET))
    log.result("task", SECRET, toolUseResult={"agentId": "a1"}).reply("said", SECRET).user(f"No, {SECRET}")
    log.lines.append({"type": "ai-title", "sessionId": "main", "aiTitle": SECRET})
    data = working(0, log, failing=5).write(tmp_path / "whole").read_bytes()
    path = tmp_path / "logs" / "main.jsonl"
    path.parent.mkdir()
    for end in [*sorted(random.Random(1).sample(range(len(data)), 30)), *range(len(data) - 9000, len(data), 200)]:
        path.write_bytes(data[: max(end, path.stat().st_size if path.exists() else 0)])
        standing(path)
        assert not any(SECRET.encode() in file.read_bytes() for file in cache.iterdir())
    path.write_bytes(data)
    assert standing(path).cost_is_lower_bound  # The subagent's file is still missing.
    working(3, ClaudeLog(agent="a1").user("Help")).write(path.parent / "main" / "subagents" / "agent-a1.jsonl")
    working(3, ClaudeLog("other", "a2").user("Help")).write(path.parent / "agent-a2.jsonl")

    now, [run] = standing(path), json.loads(spinwatch("check", path, "--json", cwd=tmp_path).stdout)["runs"]
    assert now[:3] == (pytest.approx(run["cost_usd"]), False, False)
    assert not run["cost_is_lower_bound"]
    [stall] = [finding for finding in run["findings"] if finding["kind"] == "no_progress"]
    assert now.repeats == len(stall["span_ids"]) == 4
    assert shown({"transcript_path": path}).startswith(f"{units.usd(run['cost_usd'])} · stalled: 4 repeats")
    assert not any(each.stat().st_mode & 0o077 for each in (cache, *cache.iterdir()))
    assert not standing(working(1, log).write(path)).repeats


def test_only_the_latest_call_and_what_follows_are_read_again(tmp_path, monkeypatch):
    path = working(50).write(tmp_path / "main.jsonl")
    before = standing(path)
    read, counted = [], source.Stream._counted
    monkeypatch.setattr(source.Stream, "_counted", lambda self, data: read.append(data) or counted(self, data))
    assert (standing(path), read) == (before, [])
    assert standing(working(51).write(path)).cost_usd > before.cost_usd
    assert b"".join(read).count(b"\n") == 6


def test_a_rewritten_transcript_a_broken_cache_and_a_changed_price_are_read_afresh(tmp_path, cache):
    standing(path := working(9).write(tmp_path / "main.jsonl"))
    short = standing(working(2).write(path))
    for file in cache.iterdir():
        file.write_bytes(b"broken")
    assert standing(path) == short
    (tmp_path / "spinwatch.toml").write_text('[[prices]]\nmodel = "*"\ninput = 0\noutput = 0')
    assert standing(path).cost_usd == 0
    path.write_text(path.read_text() + "{damaged\n")
    assert standing(path).cost_is_lower_bound


@pytest.mark.parametrize("compacted", ["old", "new"])
def test_a_resumed_session_is_compacted_only_by_its_own_lines(tmp_path, compacted):
    ClaudeLog("old", "helper").user("Look").reply("h", "Seen.").write(tmp_path / "old/subagents/agent-helper.jsonl")
    log = ClaudeLog().wait(60)
    for log.session in ("old", "new"):
        log.user("Go").reply(log.session, "Done.")
        if log.session == compacted:
            log.add("system", subtype="compact_boundary")
    line = shown({"transcript_path": log.write(tmp_path / "new.jsonl")})
    assert ("just compacted" in line) == (compacted == "new")
