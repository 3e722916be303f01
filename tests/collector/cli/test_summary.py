"""Bare `spinwatch`, always in a home and a store of its own."""

import re
import socket
from contextlib import nullcontext
from datetime import timedelta

import pytest
from rich.cells import cell_len
from typer.testing import CliRunner

from spinwatch.core.vendors.programs import PROGRAMS
from spinwatch_collector.cli import loading, terminal
from spinwatch_collector.cli.app import create_app
from spinwatch_collector.cli.commands import summary
from spinwatch_collector.service import access
from spinwatch_collector.service.operations import importing
from tests.collector.inputs.files.logs import START, ClaudeLog
from tests.harness import REAL_CLICKHOUSE, Server, spinwatch


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in {"XDG_CONFIG_HOME", *(folder.variable for program in PROGRAMS for folder in program.sessions)}:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("SPINWATCH_DATA", str(tmp_path / "data"))
    return tmp_path


@pytest.fixture
def run(store, monkeypatch):
    """A process can hold only one embedded engine, so the commands that run in this one share the tests'."""
    monkeypatch.setattr(access, "open_embedded", lambda _: nullcontext(store))
    monkeypatch.setattr(summary, "store_place", lambda services: (socket.gethostname(), str(services.folder)))

    def run(*arguments, status=0):
        done = CliRunner().invoke(create_app(), arguments or ["summary"], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return " ".join(done.output.split())

    return run


def write(folder, day, project="depot", calls=1, **reply):
    """Write a session whose prompt grows by 10,000 tokens a call. Its first call costs about $0.04."""
    log = ClaudeLog(f"s{day}", start=START + timedelta(days=day)).user("Hi", cwd=f"/srv/{project}")
    for call in range(calls):
        log.reply(f"r{day}-{call}", write=10_000, read=10_000 * call, **reply).user("More " * 8000)
    return log.write(folder / f"projects/{project}/s{day}.jsonl")


def test_it_stores_only_what_is_new_and_says_where(run, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "elsewhere"))
    write(home / "elsewhere", 0)
    first = run()
    assert first.startswith("Spent $0.038 in 1 run") and "depot $0.038" in first
    assert "Stored 1 new or changed session file, with their text, in ~/data." in first
    assert "Nothing is new in 1 session file" in run()
    write(home / "elsewhere", 1, "shop")
    assert re.search(r"^Spent \$0.075 in 2 runs.*Stored 1 new", run())


def test_many_days_and_long_names_fit_one_screen_at_any_width(run, home, monkeypatch):
    for day in range(8):
        write(home / ".claude", day, f"倉庫\x1b[2J{'-long' * 20}{day}", calls=1 if day else 30)
    write(home / ".claude", 9, model="home-made")
    for columns in (60, 80, 120):
        monkeypatch.setattr(terminal, "width", lambda columns=columns: columns)
        screen = CliRunner().invoke(create_app(), ["summary"]).output
        lines = screen.splitlines()
        assert len(lines) <= 40 and max(map(cell_len, lines)) <= columns and "\x1b" not in screen
        assert '"autoCompactWindow": ' in screen and "~/data" in screen
    for fact in ("Spent ≥ $", "4 earlier", "4 more", "1. Compact at", "spinwatch apply", "known for home-made"):
        assert fact in screen
    run("apply", "--yes")
    assert "You applied this" in run()


def test_with_no_sessions_it_says_how_to_begin(run, home):
    (home / ".claude/projects").mkdir(parents=True)
    said = run()
    assert said.startswith("No model call is recorded yet.") and "Claude Code" in said and "spinwatch wrap" in said


def test_a_run_that_was_deleted_stays_deleted(run, home):
    for day in (0, 1):
        write(home / ".claude", day)
    run()
    run("delete", re.search(r"\b[0-9a-f]{8}\b", run("runs"))[0], "--yes")
    assert "in 1 run," in run()


def test_sessions_are_not_sent_to_a_store_that_others_read(run, home, monkeypatch):
    write(home / ".claude", 0)
    monkeypatch.setattr(summary, "store_place", lambda services: ("the-teams-server", str(home / "data")))
    assert "your sessions were not added" in run()
    assert run("runs").startswith("No runs yet")


def test_an_interrupted_import_goes_on_with_nothing_lost(run, home, monkeypatch):
    def stop_at_the_end(*arguments, **named):
        if len(named["receipts"]) + len(kept) == 3:
            raise KeyboardInterrupt
        kept.extend(named["receipts"])
        return importing.store_rows(*arguments, **named)

    kept = []
    for day in range(3):
        write(home / ".claude", day)
    with monkeypatch.context() as patch:
        patch.setattr(importing, "BATCH_BYTES", 1)
        patch.setattr(loading, "store_rows", stop_at_the_end)
        assert "What was stored is kept" in run(status=130)
    assert run().startswith("Spent $0.11 in 3 runs")


@pytest.mark.skipif(bool(REAL_CLICKHOUSE), reason="sessions are not sent to a server")
def test_with_no_arguments_it_goes_through_a_running_collector(home):
    write(home / ".claude", 0)
    with Server(home / "data", "--no-dashboard") as server:
        done = spinwatch(env={"SPINWATCH_DATA": home / "data"})
        assert (done.returncode, done.stderr) == (0, "") and done.stdout.startswith("Spent $0.038 in 1 run")
        assert "in ~/data." in done.stdout and len(server.runs()) == 1
