"""A coding agent that reads, edits and tests one module after another: 80 repetitive steps, all of them progress."""

import spinwatch
from spinwatch_collector.demo import clock
from spinwatch_collector.demo.agent import Agent
from spinwatch_collector.demo.model_server import Model, Reply, use_tool

OLD, NEW = "datetime.utcnow()", "datetime.now(UTC)"
EVENTS = {
    "account": "closed",
    "address": "verified",
    "basket": "abandoned",
    "booking": "confirmed",
    "campaign": "launched",
    "comment": "hidden",
    "contract": "signed",
    "coupon": "redeemed",
    "device": "paired",
    "dispute": "settled",
    "export": "finished",
    "invitation": "accepted",
    "invoice": "issued",
    "licence": "renewed",
    "message": "delivered",
    "order": "placed",
    "password": "changed",
    "payment": "captured",
    "payout": "released",
    "product": "retired",
    "review": "published",
    "session": "revoked",
    "shipment": "collected",
    "subscription": "paused",
    "ticket": "escalated",
    "webhook": "disabled",
}
MODULE = '''from datetime import UTC, datetime

from shop.events import publish
from shop.models import {model}


def mark_{name}_{event}({name}: {model}) -> None:
    """Record that the {name} was {event}, once."""
    if {name}.{event}_at is not None:
        raise ValueError(f"{name} {{{name}.id}} is already {event}")
    {name}.{event}_at = datetime.utcnow()
    {name}.save(update_fields=["{event}_at"])
    publish("{name}.{event}", {name}_id={name}.id)
'''
files = {f"shop/{name}.py": MODULE.format(name=name, model=name.title(), event=event) for name, event in EVENTS.items()}


@spinwatch.tool
def grep(text: str) -> str:
    """List the lines of the repository that contain a text."""
    clock.spend(0.2)
    found = [f"{path}: {line.strip()}" for path, code in files.items() for line in code.splitlines() if text in line]
    return "\n".join(found) or "No matches."


@spinwatch.tool
def read_file(path: str) -> str:
    """Read a file."""
    clock.spend(0.05)
    return files[path]


@spinwatch.tool
def edit_file(path: str, old: str, new: str) -> str:
    """Replace a text in a file."""
    clock.spend(0.05)
    files[path] = files[path].replace(old, new)
    return "ok"


@spinwatch.tool
def run_tests(module: str) -> str:
    """Run one module's tests, with deprecation warnings as errors."""
    clock.spend(3.2)
    outcome = "FAILED" if OLD in files[f"shop/{module}.py"] else "PASSED"
    return f"tests/test_{module}.py::test_{module}_is_{EVENTS[module]}_once {outcome}"


AGENT = Agent(
    Model("gpt-5.5", read_rate=4000, write_rate=35),
    "You maintain a Python code base. Read a file before you edit it, and run its tests afterwards.",
    tools=[grep, read_file, edit_file, run_tests],
)


def healthy_long_run() -> None:
    script: list[Reply] = [use_tool("grep", text=OLD)]
    for name, event in EVENTS.items():
        path = f"shop/{name}.py"
        script += [
            use_tool("read_file", path=path),
            use_tool("edit_file", path=path, old=f"{event}_at = {OLD}", new=f"{event}_at = {NEW}"),
            use_tool("run_tests", module=name),
        ]
    script += [use_tool("grep", text=OLD), f"All {len(files)} modules now use {NEW}, and their tests pass."]
    with spinwatch.run("code-migration", version="v1", tags=["nightly"]) as run:
        AGENT.answer(f"{OLD} is deprecated. Replace it everywhere.", script)
        run.verify("no deprecated calls left", not any(OLD in code for code in files.values()))
