"""Follow a probe run from the agent's side to the dashboard, and say where it stops."""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import typer
import urllib3

from spinwatch_collector.cli.options import ConfigFile, Url
from spinwatch_collector.cli.terminal import print_line
from spinwatch_collector.service.config import load_config
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.status import collector_status, spend_gaps, take_probe
from spinwatch_collector.service.remote import DEFAULT_URL, Remote
from spinwatch_queries import units
from spinwatch_queries.errors import UserError

PROBE = """
import sys
import spinwatch.auto
with spinwatch.run("spinwatch-doctor", version=sys.argv[1]):
    spinwatch.record_guard("probe", "pass")
"""
PYTHON = sys.executable, "-P"
ARRIVAL_SECONDS = 10
DIVERSIONS = ("OTEL_SDK_DISABLED", "OTEL_TRACES_EXPORTER", "OTEL_TRACES_SAMPLER", "SPINWATCH_FILE")


def doctor(url: Url = None, config: ConfigFile = None) -> None:
    """Check that an agent in this shell would be recorded: which clients are watched, and what to mend."""
    said = subprocess.run([*PYTHON, "-m", "spinwatch._doctor", "--clients"], capture_output=True, text=True)
    for line in said.stdout.splitlines() or ["note  The installed clients could not be examined."]:
        print_line(line[6:], lead=line[:6])
    try:
        for label, text in _examine(Remote(url or DEFAULT_URL, load_config(config))):
            print_line(text, lead=f"{label:6}")
    except UserError as problem:
        print_line(str(problem), lead="mend  ")
        raise typer.Exit(1) from None


def _examine(collector: Remote) -> Iterator[tuple[str, str]]:
    if not collector.is_running():
        raise UserError(f"No spinwatch collector answers at {collector.url}. Run `spinwatch up`, or give its --url.")
    yield "ok", f"The collector answers at {collector.url}."
    call: Caller = collector
    status, gaps = call(collector_status), call(spend_gaps)
    yield "ok", "It can read its store."
    _send_probe(call, collector.url)
    yield "ok", "A run from `import spinwatch.auto`, with this shell's settings, was stored and analysed."
    if not status.dashboard_url:
        yield "note", "This collector has no dashboard. If one runs elsewhere, set dashboard_url."
    else:
        _reach_dashboard(status.dashboard_url)
        yield "ok", f"The dashboard answers at {status.dashboard_url}."
    if status.sign_in_url:
        yield "note", f"This link signs a browser in, so keep it to yourself: {status.sign_in_url}"
    if models := gaps.unpriced_models:
        yield "note", f"No price is known for {', '.join(models)}. `spinwatch reprice` prints the lines to add."
    if calls := gaps.calls_without_usage:
        yield "note", f"{units.count(calls, 'call')} had no usage. Chat streams need stream_options.include_usage."


def _send_probe(call: Caller, url: str) -> None:
    version = uuid.uuid4().hex
    agent = subprocess.run([*PYTHON, "-c", PROBE, version], capture_output=True, text=True)
    deadline = time.monotonic() + ARRIVAL_SECONDS
    while not call(take_probe, version=version):
        if time.monotonic() > deadline:
            said = agent.stderr.strip().rpartition("\n")[2]
            raise UserError(f"A probe run did not arrive. {_likely_cause(url)}" + (said and f" The agent said: {said}"))
        time.sleep(0.2)


def _likely_cause(url: str) -> str:
    if diverting := [name for name in DIVERSIONS if os.environ.get(name)]:
        return f"Check {' and '.join(diverting)}, which can keep spans from being sent."
    variable = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
    variable = variable if os.environ.get(variable) else "OTEL_EXPORTER_OTLP_ENDPOINT"
    if os.environ.get(variable, DEFAULT_URL).removesuffix("/v1/traces").rstrip("/") != url:
        return f"Agents here send elsewhere: set {variable}={url}{'/v1/traces' if 'TRACES' in variable else ''}."
    return "If the collector needs a token, set OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20TOKEN."


def _reach_dashboard(url: str) -> None:
    with suppress(urllib3.exceptions.HTTPError):
        if urllib3.request("GET", url, timeout=10, retries=False).status in (200, 302, 401):  # a login counts
            return
    raise UserError(f"The dashboard does not answer at {url}. If that is not its address, set dashboard_url.")
