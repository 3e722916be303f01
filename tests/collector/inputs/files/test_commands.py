import gzip
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from spinwatch_collector.cli.commands.files import check
from spinwatch_queries.errors import UserError
from tests.collector.inputs.files.logs import ClaudeLog, chat, request
from tests.harness import COMMAND, Server, environment, spinwatch


@pytest.fixture
def traces(tmp_path):
    """A run that lost its cache and cost $0.38, and a healthy one."""
    log = ClaudeLog().user("Hi").reply("a", write=50_000).wait(900).user("More").reply("b", write=50_100)
    path = log.write(tmp_path / "traces/main.jsonl")
    path.write_text(path.read_text() + "{cut")
    (path.parent / "healthy.json").write_text(json.dumps(request(chat(1))))
    (path.parent / "notes.md").write_text("# Notes")
    return path.parent


def test_check_prints_only_json_and_passes_within_the_limits(traces):
    done = spinwatch("check", traces, "--json", "--fail-on", "no_progress", "--max-cost", "1")
    assert done.returncode == 0, done.stderr
    runs = json.loads(done.stdout)["runs"]
    assert [(run["source"], run["llm_calls"]) for run in runs] == [
        (str(traces / "healthy.json"), 1),
        (str(traces / "main.jsonl"), 2),
    ]
    assert "main.jsonl:5: not valid JSON" in done.stderr


def test_the_gate_names_each_run_that_passed_a_limit_or_has_an_unknown_cost(traces):
    (traces / "local.json").write_text(json.dumps(request(chat(1, model="home-made\x1b[2J", trace=2))))
    done = spinwatch("check", traces, "--fail-on", "cache_reread", "--fail-on", "no_progress", "--max-cost", "0.1")
    assert done.returncode == 1
    unpriced, finding, cost = (line for line in done.stdout.splitlines() if line.startswith("FAILED"))
    assert "local.json" in unpriced and "no price for home-made" in unpriced
    assert "main.jsonl" in finding and "1 cache_reread finding" in finding
    assert "cost ≥ $0.38, over the limit of $0.10" in cost
    assert "Fix: " in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("limit", "cause"), [({"fail_on": ["spiral"]}, "rejection_spiral"), ({"max_cost": float("nan")}, "--max-cost")]
)
def test_a_limit_that_could_never_be_passed_is_refused(traces, limit, cause):
    with pytest.raises(UserError, match=cause):
        check([traces], **limit)


def test_a_gate_with_no_run_to_judge_is_one_line_and_exit_2(tmp_path):
    (tmp_path / "logs.json").write_text('{"resourceLogs": []}')
    done = spinwatch("check", tmp_path / "logs.json", "--max-cost", "1")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "no agent run" in done.stderr


def test_import_and_export_go_through_a_running_collector(traces, tmp_path):
    exported = tmp_path / "out.jsonl.gz"
    with Server(tmp_path / "data", "--no-dashboard") as server:
        done = spinwatch("import", traces, "--url", server.otlp_url)
        assert done.returncode == 0, done.stderr
        for fact in ("skipped 1 other file and 1 damaged record", "2 runs", "$0.38", "1 cache_reread", "5 new spans"):
            assert fact in done.stdout
        assert "Exported 2 runs" in spinwatch("export", "-o", exported, "--url", server.otlp_url).stdout
        assert b"resourceSpans" in gzip.decompress(exported.read_bytes())
        assert "Stored 0 new spans, 5 known already." in spinwatch("import", exported, "--url", server.otlp_url).stdout


def test_import_shows_progress_on_a_terminal(traces, tmp_path):
    screen, terminal = pty.openpty()
    command = [*COMMAND, "import", traces, "--data", tmp_path / "data"]
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment({"TERM": "xterm"})):
        os.close(terminal)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"Reading" in shown and b"%" in shown and b"5 new spans" in shown
