"""Create, list and revoke the gateway's keys."""

import sys
from typing import Annotated

import typer
from msgspec.structs import replace

from spinwatch_collector.cli.options import AsJson, GivenLimits, GivenStore
from spinwatch_collector.cli.terminal import SHORT_ID, print_json, print_line, print_table, when
from spinwatch_collector.service.operations.keys import create_key, list_keys, revoke_key
from spinwatch_queries import units
from spinwatch_queries.keys.ledger import Key
from spinwatch_queries.keys.limits import Period

KeyName = Annotated[str, typer.Argument(metavar="KEY", help="Its id, its run's id, or the key itself.")]


def create(
    store: GivenStore,
    limits: GivenLimits,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The agent that its runs are shown under.")] = "",
    per: Annotated[Period | None, typer.Option(help="Make it the agent's key, whose budget starts again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new key, for one run or, with --agent and --per, for an agent. It cannot be shown again."""
    limits = replace(limits, per=per)
    with store.connect() as call:
        new = call(create_key, limits=limits, agent=agent)
    if as_json:
        print_json(new)
    else:
        print(new.key)
        owner = f"run {new.run_id}" if new.run_id else agent
        print(f"Key {new.id}, for {owner}: {limits.in_words() or 'no limits'}.", file=sys.stderr)


def list_(store: GivenStore, as_json: AsJson = False) -> None:
    """List the keys, with their limits and what each has used."""
    with store.connect() as call:
        found = call(list_keys)
    if as_json:
        print_json({"keys": [key.described() for key in found]})
    elif found:
        headers = ["Key", "Created", "Agent", "Run", "Calls", "Tokens", "Spent", "State", "Limits"]
        print_table(headers, [_row(key) for key in found], numeric=[4, 5, 6])
        for key in found:
            if key.used.no_price:
                print_line(f"Key {key.id} had a request refused. {key.used.no_price}")
    else:
        print("No keys yet. `spinwatch keys create --max-cost 5` makes one.")


def revoke(store: GivenStore, key: KeyName) -> None:
    """Refuse a key from its next call on."""
    with store.connect() as call:
        print(f"Key {call(revoke_key, name=key).id} is revoked.")


def _row(key: Key) -> list[str]:
    names = [key.id, when(key.created_ns), key.agent, (key.run_id or "")[:SHORT_ID]]
    used = [f"{key.used.calls:,}", units.tokens(key.used.tokens), key.used.cost]
    return [*names, *used, key.state, key.limits.in_words() or "none"]


SUBCOMMANDS = {"create": create, "list": list_, "revoke": revoke}
