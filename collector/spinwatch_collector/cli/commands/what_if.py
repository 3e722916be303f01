"""Price a change, or find a plan, and print it."""

from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict
from rich.progress import Progress

from spinwatch_collector.cli import terminal
from spinwatch_collector.cli.loading import Loading
from spinwatch_collector.cli.options import AgentName, AsJson, Days, GivenChanges, GivenStore, Tag, User
from spinwatch_collector.cli.terminal import SHORT_ID, print_json, print_line, print_table
from spinwatch_collector.service.access import throwaway
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.what_if import choose_runs, replay_runs
from spinwatch_queries import prose, units
from spinwatch_queries.errors import UserError
from spinwatch_queries.reads.scope import ReadScope, days_ago
from spinwatch_queries.what_if import Replays, words
from spinwatch_queries.what_if.changes import NO_CHANGE, Changes, Result, Stop
from spinwatch_queries.what_if.plan import Advice, Plan, search

LISTED_STOPS = 10
_AMOUNTS = [name for name in Result.__struct_fields__ if "cost" in name or "saving" in name]
_OF_A_PLAN = {"runs", "summary", "assumption", *_AMOUNTS}


def what_if(
    store: GivenStore,
    changes: GivenChanges,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", readable=False, help="Files or folders; else the store.")
    ] = None,
    days: Days = None,
    agent: AgentName = "",
    tag: Tag = "",
    user: User = "",
    as_json: AsJson = False,
) -> None:
    """Price a change before making it, by replaying recorded runs. With no change given, recommend a plan."""
    changes.check()
    scope = ReadScope(since_ns=days_ago(days), agent=agent, tag=tag, user=user)
    loading = Loading(paths) if paths else None
    with throwaway(store.config_file) if loading else store.connect() as call:
        if loading and not list(loading.into(call)):
            raise UserError("The files hold no agent run to replay.")
        found = find_plan(call, scope) if changes == NO_CHANGE else predict(call, scope, changes)
    total = found.total if isinstance(found, Plan) else found
    if as_json:
        print_json(described_plan(found) if isinstance(found, Plan) else described(found))
    elif not total.runs:
        print("No run with a model call was found, so there is nothing to replay.")
    else:
        _print_plan(found) if isinstance(found, Plan) else _print_result(found)
        print()
        print_line(f"Replayed {units.count(total.runs, 'run')}; cost {units.cost(total)}. {words.ASSUMPTION}", "dim")


def find_plan(call: Caller, scope: ReadScope) -> Plan:
    with terminal.progress() as bar:
        return search(_replays(call, scope, bar))


def predict(call: Caller, scope: ReadScope, changes: Changes) -> Result:
    with terminal.progress() as bar:
        return _replays(call, scope, bar).predict(changes)


def _replays(call: Caller, scope: ReadScope, bar: Progress) -> Replays:
    task = bar.add_task("Replaying runs")
    return Replays(
        call(choose_runs, scope=scope),
        lambda agent, groups, tried: call(replay_runs, agent=agent, groups=groups, tried=tried),
        lambda done, runs: bar.update(task, completed=done, total=runs),
    )


def in_short(plan: Plan) -> str:
    advice = plan.ranked()
    return _together(plan.total, advice, units.count(len(advice), "change"))


def _together(whole: Result, advice: list[Advice], lead: str) -> str:
    if not advice:
        return words.NO_PLAN
    is_more = (whole.saving_usd or 0) > 1.01 * sum(one.result.saving_usd or 0 for one in advice) > 0
    why = " That is more than their sum, since one change makes another pay better." if is_more else ""
    return words.together(whole, lead) + why


def described(result: Result) -> dict[str, Any]:
    said = {"title": words.title(result.changes), "summary": words.effect(result), "caveats": words.caveats(result)}
    fields = {name: value for name, value in asdict(result).items() if name not in ("fixes", "assumed")}
    return fields | said | {"risk": words.risk(result.changes), "assumption": words.ASSUMPTION}


def described_plan(plan: Plan) -> dict[str, Any]:
    ranking = [
        described(one.result) | {"agent": one.agent, "how": one.how, "settings": one.settings} for one in plan.ranked()
    ]
    whole = {name: value for name, value in described(plan.total).items() if name in _OF_A_PLAN}
    whole["agents"] = [described(own.together) | {"agent": own.agent.name} for own in plan.agents]
    return {"runs": plan.total.runs, "cost_usd": plan.total.cost_usd, "ranking": ranking, "plan": whole}


def _print_plan(found: Plan) -> None:
    print_line(in_short(found), "bold")
    said: set[str] = set()
    for plan in found.agents:
        print()
        print_line(f"{plan.agent.name}: {words.of_runs(plan.together)}", "bold")
        for place, advice in enumerate(plan.advice, 1):
            changes = advice.result.changes
            print_line(f"{words.title(changes)} ({words.options(changes)})", "bold", f"{place}. ")
            print_line(words.effect(advice.result), lead="   ")
            print_line(prose.unsaid(advice.how, said) or advice.how, lead="   How:  ")
            if risk := prose.unsaid(words.risk(changes), said):
                print_line(risk, lead="   Risk: ")
        if len(plan.advice) != 1 and len(found.agents) > 1:
            print_line(_together(plan.together, plan.advice, "Together, these"))


def _print_result(result: Result) -> None:
    print_line(f"{words.title(result.changes)} ({words.options(result.changes)})", "bold")
    for sentence in [words.effect(result), *words.caveats(result)]:
        print_line(sentence, lead="   ")
    if stops := result.stopped[:LISTED_STOPS]:
        print()
        print_table(["Run", "Agent", "Brake", "Before turn", "Saves", "Really"], list(map(_row, stops)), numeric=[3, 4])
        if more := result.runs_stopped - len(stops):
            print_line(f"and {more:,} more", "dim")


def _row(stop: Stop) -> list[str]:
    saves = units.usd(stop.saving_usd, estimate=True)
    return [stop.run_id[:SHORT_ID], stop.agent, stop.brake, f"{stop.turn:,} of {stop.turns:,}", saves, stop.ending]
