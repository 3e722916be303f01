"""Make a change in a coding agent's settings, take it back, or say what it saved."""

import os
import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from msgspec.structs import asdict, replace

from spinwatch.core.vendors import programs
from spinwatch_collector.cli.commands.what_if import find_plan, predict
from spinwatch_collector.cli.loading import Loading
from spinwatch_collector.cli.options import AsJson, GivenChanges, GivenStore
from spinwatch_collector.cli.saving import saving
from spinwatch_collector.cli.settings_file import SettingsFile
from spinwatch_collector.cli.terminal import plain, print_json, print_line, when
from spinwatch_collector.service.access import throwaway
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.what_if import choose_runs, prove_changes
from spinwatch_queries import applied
from spinwatch_queries.applied import Applied
from spinwatch_queries.applied.proof import said
from spinwatch_queries.data_folder import make_private
from spinwatch_queries.errors import UserError
from spinwatch_queries.grouping import grouped
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.what_if import how, words
from spinwatch_queries.what_if.changes import NO_CHANGE, Changes, Result, flag
from spinwatch_queries.what_if.choice import Agent
from spinwatch_queries.what_if.plan import Plan

PROGRAMS = {program.id: program for program in programs.PROGRAMS if program.settings}


class NoAnswer(UserError):
    """The input ended at a question."""


def apply(
    store: GivenStore,
    changes: GivenChanges,
    agent: Annotated[str, typer.Option(metavar="NAME", help="claude-code, codex, or a recorded agent.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take back what the last `apply` did.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to each question.")] = False,
    no_status_line: Annotated[bool, typer.Option("--no-status-line", help="Do not offer the status line.")] = False,
) -> None:
    """Make the plan's changes, or the named ones, in the settings of Claude Code or Codex. Shows the diff first."""
    changes.check()
    folder = store.folder
    remembered = applied.read(folder)
    if undo:
        if changes != NO_CHANGE:
            raise UserError("--undo takes back the last change, so name none.")
        _undo(folder, [entry for entry in remembered if agent in ("", entry.agent)], yes)
        return
    with store.connect() as call:
        batches = call(choose_runs, scope=ReadScope()).batches
    runs = Counter(one for one, groups in batches for group in groups for _ in group.run_ids)
    recorded = [one for one, _ in runs.most_common()]
    chosen, made, now = _able(_chosen(recorded, agent, changes), changes), list[Applied](), time.time_ns()
    files = {one: SettingsFile.read(_settings_path(one.program)) for one in chosen if one.program in PROGRAMS}
    for one in chosen:
        print_line(one.name, "bold")
        with store.connect() if one in recorded else _own_sessions(one.program, store.config_file) as caller:
            result = _advise(caller, one, changes)
        entry = Applied(one.name, now, result.changes, applied.shares(result))
        if file := files.get(one):
            is_wanted = _edit(file, one, entry, yes, offers_status_line=not no_status_line)
        else:
            is_wanted = bool(agent) and entry.changes != NO_CHANGE and _agrees("Have you made this change?", yes)
        if is_wanted:
            _remember(folder, [*applied.read(folder), entry], file)
            made.append(entry)
        print()
    if any(entry.changes != NO_CHANGE for entry in made):
        print_line("It holds from the next session on. After a few, `spinwatch confirm` says what it saved.")
    print_line("`spinwatch apply --undo` takes it back." if made else "Nothing was changed.")


def _chosen(recorded: Sequence[Agent], name: str, changes: Changes) -> list[Agent]:
    """`recorded` has the busiest first. Of several agents that share a program's settings, that one is taken."""
    coding = [next((one for one in recorded if one.program == id_), Agent(id_, id_, False)) for id_ in PROGRAMS]
    if name:
        chosen = [one for one in recorded if one.name == name] or [one for one in coding if one.program == name]
    else:
        chosen = [one for one in coding if _settings_path(one.program).parent.is_dir() or one in recorded]
        chosen += [one for one in recorded if one.program not in PROGRAMS and changes == NO_CHANGE]
    if not chosen:
        lead = f"No agent is named {name!r}." if name else "Found no settings of Claude Code or Codex here."
        raise UserError(f"{lead} --agent takes {', '.join(PROGRAMS)} or the name of a recorded agent.")
    return chosen


def _able(agents: Sequence[Agent], changes: Changes) -> list[Agent]:
    """An agent gets all of the named changes or none."""
    refusals = {one: why for one in agents if (why := _refusal(one, changes))}
    if len(refusals) == len(agents):
        raise UserError(" ".join(refusals.values()))
    for why in refusals.values():
        print_line(f"{why} Its settings stay as they are.")
    return [one for one in agents if one not in refusals]


def _refusal(agent: Agent, changes: Changes) -> str:
    for name, value in _made(changes).given.items():
        if not (program := PROGRAMS.get(agent.program)):
            if name in ("model", "max_cost", "max_rejections") or not how.can_make(agent, Changes(**{name: value})):
                return f"spinwatch has no code for {flag(name)} in {agent.name}."
        elif not (setting := program.settings.get(name)):
            return f"{program.name} has no setting for {flag(name)}; it takes {', '.join(map(flag, program.settings))}."
        elif not (isinstance(value, str) or value >= setting.least):
            return f"{program.name} allows no {flag(name)} below {setting.least:,}."
    return ""


def _made(changes: Changes) -> Changes:
    """A summary's size only informs the prediction."""
    return replace(changes, summary_tokens=None)


def _advise(call: Caller | None, agent: Agent, changes: Changes) -> Result:
    """Print what to change and what it would save. With no change named, take the plan's."""
    scope = ReadScope(agent=agent.name)
    if changes == NO_CHANGE:
        changes = _planned(find_plan(call, scope) if call else None, agent)
    result = predict(call, scope, changes) if call and changes != NO_CHANGE else Result(changes=changes)
    result.changes = _made(changes)
    if changes != NO_CHANGE:
        effect = words.effect(result) if result.runs else "No run is recorded, so the saving is unknown."
        print_line(f"{words.title(result.changes)}. {effect}")
        if agent.program not in PROGRAMS:
            print_line(how.to_make(agent, result), lead="How:  ")
        print_line(words.risk(changes), lead="Risk: ")
    return result


def _planned(plan: Plan | None, agent: Agent) -> Changes:
    """Print the plan's changes for which a program has no setting, and give the others."""
    if not (plan and plan.agents):
        print_line("No run is recorded, so there is no plan. Name a change, such as --compact-at 100000.")
        return NO_CHANGE
    taken: dict[str, Any] = {}
    for advice in plan.agents[0].advice:
        given = advice.result.changes.given
        if agent.program in PROGRAMS and given.keys() - PROGRAMS[agent.program].settings.keys():
            print_line(f"{words.title(advice.result.changes)}. {advice.how}", lead="By hand: ")
        else:
            taken |= given
    if not plan.agents[0].advice:
        print_line(words.NO_PLAN)
    return Changes(**taken)


def _edit(file: SettingsFile, agent: Agent, entry: Applied, yes: bool, *, offers_status_line: bool) -> bool:
    """Make in the file's text what the user agrees to, note it in the entry, and say whether there is anything."""
    entry.edit = file.set(how.settings(agent, entry.changes))
    for change in entry.changes.given:
        for name in _overrides(file, PROGRAMS[agent.program].settings[change]):
            print_line(f"{name} is left as it is, and wins over this change where it applies.", "yellow")
    if entry.changes != NO_CHANGE and not entry.edit.new:
        print_line(f"{file.path} says so already.")
        entry.changes, entry.predicted = NO_CHANGE, None
    if not _agrees("Make this change?", yes, file):
        return False
    if offers_status_line and agent.program == "claude-code":
        with suppress(NoAnswer):
            _offer_status_line(file, entry.edit, yes)
    return bool(entry.edit.new)


def _offer_status_line(file: SettingsFile, edit: applied.Edit, yes: bool) -> None:
    named = Path(sys.argv[0]).absolute()
    script = named if named.name == "spinwatch" else Path(sys.executable).with_name("spinwatch")
    command = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "spinwatch_collector"]
    line = {"type": "command", "command": shlex.join([*command, "statusline"])}
    if not (own := file.values.get("statusLine")):
        (offer := SettingsFile(file.path, file.text, file.text)).set({"statusLine": line})
        if _agrees("Show the session's cost and context in Claude Code's status line?", yes, offer):
            file.set({"statusLine": line}, edit)
    elif "spinwatch" not in str(own):
        print_line(f"Your status line is kept. To show the cost too, have it run `{line['command']}`.")


def _undo(folder: Path, entries: Sequence[Applied], yes: bool) -> None:
    if not entries:
        print_line(f"There is nothing to undo: {folder} holds no record of such a change.")
    for entry in [entry for entry in entries if entry.applied_ns == entries[-1].applied_ns]:
        print_line(f"{entry.agent}: {words.title(entry.changes) or 'The status line'}", "bold")
        file = None
        if entry.edit:
            for key in (file := SettingsFile.read(Path(entry.edit.path))).undo(entry.edit):
                print_line(f"{key} is no longer what spinwatch set, so it stays as it is.")
        if _agrees("Undo this?" if file else "Have you taken this out of the agent?", yes, file):
            _remember(folder, [other for other in applied.read(folder) if other != entry], file)
            more = any(other.agent == entry.agent and other.applied_ns < entry.applied_ns for other in entries)
            print_line("Undone." + " An earlier change still stands; run this again to undo that too." * more)


def _remember(folder: Path, entries: list[Applied], file: SettingsFile | None) -> None:
    """The record is written out before the settings, and takes its place only once they have."""
    make_private(folder)
    with saving(folder / applied.FILE) as record:
        record.write(msgspec.json.format(msgspec.json.encode(entries)))
        record.flush()
        if file and file.text != file.saved:
            file.write()


def _agrees(question: str, yes: bool, file: SettingsFile | None = None) -> bool:
    """Show how the file would change, and ask. A file that would stay as it is needs no answer."""
    if file and file.text == file.saved:
        return True
    for line in file.diff() if file else ():
        typer.secho(plain(line), fg={"+": "green", "-": "red"}.get(line[0]))
    try:
        return yes or input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        raise NoAnswer("There was no answer, so that was not done. Without a terminal, add --yes.") from None


def confirm(store: GivenStore, as_json: AsJson = False) -> None:
    """Say whether each applied change took effect, and what it really saved."""
    made, found = [entry for entry in applied.read(store.folder) if entry.changes != NO_CHANGE], []
    for name, own in grouped(made, lambda entry: entry.agent).items():
        with store.connect() as call:
            proofs = call(prove_changes, made=own)
        if name in PROGRAMS and proofs[0][1].verdict == "too_early":  # the store may not follow its sessions
            with _own_sessions(name, store.config_file) as own_call:
                proofs = own_call(prove_changes, made=own) if own_call else proofs
        found += proofs
    if as_json:
        print_json(
            [
                {"agent": entry.agent, "applied_ns": entry.applied_ns, "changes": entry.changes}
                | {"predicted_share": entry.predicted, "summary": " ".join(said(proof, entry.predicted))}
                | asdict(proof)
                for entry, proof in found
            ]
        )
        return
    for entry, proof in found:
        print_line(f"{entry.agent}: {words.title(entry.changes)}, since {when(entry.applied_ns)}", "bold")
        for sentence in said(proof, entry.predicted):
            print_line(sentence, lead="   ")
    if not found:
        print_line("No change has been applied. `spinwatch apply` makes one.")


def _settings_path(program_id: str) -> Path:
    program = PROGRAMS[program_id]
    return program.sessions[0].outer / Path(program.settings_file).name


@contextmanager
def _own_sessions(program_id: str, config: Path | None) -> Iterator[Caller | None]:
    """Open a temporary store of a program's transcripts, if it has any. The user's own store may not follow them."""
    try:
        loading = Loading(PROGRAMS[program_id].session_folders())
    except UserError:
        yield None
        return
    with throwaway(config) as call:
        loading.store(call)
        yield call


def _overrides(file: SettingsFile, setting: programs.Setting) -> Iterator[str]:
    """Name the variables, profiles and tables that win over a top-level setting."""
    yield from (f"${name}" for name in setting.beaten_by if os.environ.get(name))
    for name, key, value in _keys(file.values):
        if (key in setting.keys and name != key) or (key in setting.beaten_by and value is not True):
            yield name
    for path in sorted(file.path.parent.glob("*.config.toml")):  # Codex's profiles
        with suppress(UserError, OSError):
            yield from (f"{key} in {path.name}" for key in setting.keys if key in SettingsFile.read(path).values)


def _keys(table: dict[str, Any], within: str = "") -> Iterator[tuple[str, str, object]]:
    """Give every key at any depth: its dotted name, the last part of that, and its value."""
    for key, value in table.items():
        yield from _keys(value, f"{within}{key}.") if isinstance(value, dict) else [(within + key, key, value)]
