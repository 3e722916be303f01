"""The real command, around real programs."""

import fcntl
import json
import os
import pty
import resource
import shlex
import signal
import subprocess
import sys
import termios
from datetime import UTC, datetime
from functools import partial

import pytest
import urllib3

from spinwatch_collector.service.operations.spool import Spool
from spinwatch_collector.service.remote import NoAnswer
from tests.collector.gateway.support import HELLO, post
from tests.harness import COMMAND, Server, environment, free_port, spinwatch, wait_for
from tests.instrument.provider import KEY, claude, user

WORKERS = f"""
import openai, os
pid = os.fork()
try:
    while True:
        openai.OpenAI().chat.completions.create(**{HELLO})
except openai.APIStatusError as error:
    os.write(1, b"%d\\n" % error.status_code)
pid and os.wait()
"""
ONE_CALL = f"""
import os, signal, sys, time, urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{json.dumps(HELLO)}').read()
"""
OWN_TERMINAL = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}


def start(upstream, data, code, **options):
    command = [*COMMAND, "wrap", "--data", data, "--", sys.executable, "-uc", code]
    return subprocess.Popen(command, env=environment(upstream.variables), text=True, **options)


def test_workers_share_a_budget_and_a_killed_wraps_run_is_not_lost(upstream, tmp_path):
    killed = start(upstream, tmp_path, ONE_CALL + "sys.stdin.read()", stdin=subprocess.PIPE)
    wait_for(lambda: any(b"}]}]}]}" in file.read_bytes() for file in tmp_path.glob("unsent/*")))
    killed.kill()
    killed.communicate()

    (script := tmp_path / "depot.py").write_text(WORKERS)
    env = upstream.variables | {"OPENAI_API_KEY": KEY}
    done = spinwatch("wrap", "--data", tmp_path, "--max-cost", 0.45, "--", sys.executable, script, env=env)
    assert (done.returncode, done.stdout) == (3, "402\n402\n"), done.stderr
    assert "5 model calls, cost $0.50, stopped by --max-cost." in done.stderr

    run, earlier = json.loads(spinwatch("runs", "--data", tmp_path, "--json").stdout)["runs"]
    assert (run["agent"], run["llm_calls"], run["stopped_by"], earlier["llm_calls"]) == ("depot", 5, "max_cost", 1)
    assert (run["cost_is_lower_bound"], earlier["cost_is_lower_bound"]) == (False, True)
    assert f"spinwatch show {run['run_id'][:8]} --data {tmp_path}" in done.stderr
    assert len(upstream.requests) == 6 and not list(tmp_path.glob("unsent/*"))


def test_a_frozen_collector_leaves_the_run_in_its_file_and_counts_it_once_later(upstream, tmp_path):
    with Server(tmp_path, "--no-dashboard") as server:
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        wrap = start(upstream, tmp_path, ONE_CALL + "sys.stdin.read()" + ONE_CALL + "exit(7)", **pipes)
        wait_for(server.runs)
        server.process.send_signal(signal.SIGSTOP)
        try:
            errors = wrap.communicate(timeout=120)[1]
        finally:
            server.process.send_signal(signal.SIGCONT)
        [file] = tmp_path.glob("unsent/*")
        assert wrap.returncode == 7 and "does not answer" in errors and str(file) in errors, errors

        urllib3.request("GET", f"{server.otlp_url}/healthz")  # retried, as it drops its idle connections on waking
        requests = file.read_bytes().split(b"\n")[1:]
        for _ in range(2):  # the collector takes what had timed out, before the file is stored or after
            for request in requests:
                post(f"{server.otlp_url}/v1/traces", request, {"content-type": "application/json"})
            if file.exists():
                assert start(upstream, tmp_path, ONE_CALL).wait(120) == 0 and not file.exists()
        assert [(run["llm_calls"], run["span_count"]) for run in server.runs()] == [(1, 2), (2, 3)]


def test_a_collector_that_is_silent_from_the_start_is_asked_once_after_the_command(tmp_path):
    def find_collector():
        asked.append(True)
        raise NoAnswer

    asked = []
    with Spool(tmp_path, find_collector) as spool:
        spool.deliver(b"first")
        spool.hurry()
        spool.deliver(b"second")
        spool.deliver(b"third")
        with pytest.raises(NoAnswer):
            spool.collector()
    assert len(asked) == 2 and spool.path.read_bytes().split() == [b"first", b"second", b"third"]


def test_the_command_keeps_its_terminal_signals_and_status(upstream, tmp_path):
    code = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, both := {signal.SIGINT, signal.SIGTERM})
signal.alarm(30)
print(sys.stdin.isatty())
while signal.sigwait(both) == signal.SIGINT:
    print("interrupted")
sys.exit(7)
"""
    keyboard, terminal = pty.openpty()
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(upstream, tmp_path, code, **pipes, **OWN_TERMINAL) as wrap:
        assert wrap.stdout.readline() == "True\n"
        for _ in range(2_000 if sys.platform == "linux" else 0):  # from a script, and enough to meet any race
            wrap.send_signal(signal.SIGINT)
            assert wrap.stdout.readline() == "interrupted\n"
        os.write(keyboard, b"\x03")  # last, since a signal that wrap has yet to take absorbs the next of its kind
        assert wrap.stdout.readline() == "interrupted\n"
        wrap.send_signal(signal.SIGTERM)
        output, errors = wrap.communicate(timeout=120)
    os.close(keyboard), os.close(terminal)
    assert (wrap.returncode, output) == (7, "")
    assert "No model call came through" in errors and "ANTHROPIC_BASE_URL" in errors


def test_the_command_has_our_signal_mask_and_a_status_although_sigchld_is_ignored(upstream, tmp_path):
    ours = {*map(int, signal.pthread_sigmask(signal.SIG_BLOCK, []))}  # importing chdb blocks SIGPIPE
    code = f"import signal; exit(7 if signal.pthread_sigmask(signal.SIG_BLOCK, []) == {ours} else 1)"
    ignore = partial(signal.signal, signal.SIGCHLD, signal.SIG_IGN)
    assert start(upstream, tmp_path, code, preexec_fn=ignore, start_new_session=True).wait(120) == 7


def test_a_command_that_suspends_itself_gives_the_terminal_back(upstream, tmp_path):
    """As a full-screen program does, which reads Ctrl-Z as a key."""
    code = "import os, signal; os.kill(os.getpid(), signal.SIGSTOP); exit(7)"
    job = shlex.join(map(str, [*COMMAND, "wrap", "--data", tmp_path, "--", sys.executable, "-c", code]))
    keyboard, terminal = pty.openpty()
    shell = subprocess.run(
        ["bash", "-mc", f"{job}; echo $?; fg >&2; echo $?"],
        env=environment(upstream.variables),
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=terminal,
        timeout=60,
        **OWN_TERMINAL,
    )
    os.close(keyboard), os.close(terminal)
    assert shell.stdout.split() == [b"%d" % (128 + signal.SIGTSTP), b"7"]


def test_importing_a_wrapped_sessions_transcript_adds_no_run(upstream, tmp_path):
    def answer(body):
        reply = claude({"type": "text", "text": "Three."})
        line = {"sessionId": "depot", "timestamp": datetime.now(UTC).isoformat()}
        said = {"user": user("Hello"), "assistant": json.loads(reply.chunks[0])}
        lines = [json.dumps(line | {"type": role, "uuid": role, "message": text}) for role, text in said.items()]
        (tmp_path / "depot.jsonl").write_text("\n".join(lines))
        return reply

    upstream.answer, data = answer, tmp_path / "data"
    code = ONE_CALL.replace("/chat/completions", "/messages").replace('"model"', '"max_tokens": 9, "model"')
    assert start(upstream, data, code).wait(120) == 0
    done = spinwatch("import", "--data", data, tmp_path / "depot.jsonl")
    assert done.returncode == 0 and "Counted already, by the gateway" in done.stdout, done.stderr


def test_an_azure_agent_is_metered_and_keeps_its_key_from_openai(upstream, tmp_path):
    """The first line is the rule of OpenAI's SDK for Node."""
    code = f"""
import openai, os
base = os.environ.get("OPENAI_BASE_URL") or os.environ["AZURE_OPENAI_ENDPOINT"] + "/openai"
openai.AzureOpenAI(base_url=base, api_version="1", max_retries=0).chat.completions.create(**{HELLO})
"""
    env = {"AZURE_OPENAI_ENDPOINT": upstream.url, "AZURE_OPENAI_API_KEY": KEY, "NO_PROXY": ""}
    env["HTTPS_PROXY"] = f"http://127.0.0.1:{free_port()}"  # a call that goes astray stays on this machine
    done = spinwatch("wrap", "--data", tmp_path, "--max-cost", 1, sys.executable, "-c", code, env=env)
    assert "1 model call, cost $0.10." in done.stderr and upstream.requests[0].headers["api-key"] == KEY


def test_a_made_up_key_stays_here_and_gets_the_error_that_the_provider_would_give(tmp_path):
    code = f"""
import openai
try:
    openai.OpenAI(api_key="made-up").chat.completions.create(**{HELLO})
except openai.AuthenticationError:
    print("refused")
"""
    env = {"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}", "NO_PROXY": ""}  # a stray call stays on this machine
    done = spinwatch("wrap", "--data", tmp_path, sys.executable, "-c", code, env=env)
    assert (done.returncode, done.stdout) == (0, "refused\n") and "A request was not sent" in done.stderr


def test_a_way_round_the_gateway_stops_a_limited_start_and_marks_any_other_run(upstream, tmp_path):
    env, command = upstream.variables | {"CLAUDE_CODE_USE_BEDROCK": "1"}, [sys.executable, "-c", ONE_CALL]
    refused = spinwatch("wrap", "--data", tmp_path, "--max-calls", 5, *command, env=env)
    assert (refused.returncode, upstream.requests) == (2, []) and "Bedrock" in refused.stderr
    done = spinwatch("wrap", "--data", tmp_path, *command, env=env)
    assert "cost ≥ $0.10" in done.stderr and "because some calls may have gone round the gateway" in done.stderr


def test_a_command_that_does_not_exist(upstream, tmp_path):
    done = spinwatch("wrap", "--data", tmp_path, "no-such-program", "--flag", env=upstream.variables)
    assert (done.returncode, done.stderr) == (
        127,
        "spinwatch: Cannot run no-such-program: No such file or directory.\n",
    )


def test_the_gateway_may_open_more_files_than_its_command(upstream, tmp_path):
    code = """
import os, resource, socket, urllib.parse
port = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]).port
own, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (500, hard))
idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(200)]
socket.setdefaulttimeout(20)
"""
    code += (
        ONE_CALL
        + 'urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/other", b"{}"); os.rmdir(os.getcwd()); print(own)'
    )
    (folder := tmp_path / "removed").mkdir()
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(upstream, tmp_path / "data", code, preexec_fn=limit, cwd=folder, **pipes) as wrap:
        output, errors = wrap.communicate(timeout=120)
    assert (wrap.returncode, output) == (0, "128\n"), errors
    assert "cost ≥ $0.10" in errors and "could not meter" in errors and "/v1/other (1)" in errors


def test_a_full_disk_leaves_the_command_its_status(upstream, tmp_path):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    with start(upstream, tmp_path, ONE_CALL + "exit(7)", preexec_fn=limit, stderr=subprocess.PIPE) as wrap:
        errors = wrap.communicate(timeout=120)[1]
    assert wrap.returncode == 7 and "(1 call, cost $0.10) could not be stored" in errors, errors


def test_ctrl_c_ends_the_shells_loop_too(upstream, tmp_path):
    job = shlex.join(map(str, [*COMMAND, "wrap", "--data", tmp_path, "--", "sh", "-c", "echo ready; exec sleep 60"]))
    keyboard, terminal = pty.openpty()
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(
        ["bash", "-c", f"{job}; echo next"], env=environment(upstream.variables), **pipes, **OWN_TERMINAL
    ) as shell:
        assert shell.stdout.readline() == b"ready\n"
        os.write(keyboard, b"\x03")
        assert shell.communicate(timeout=120)[0] == b""
    os.close(keyboard), os.close(terminal)
