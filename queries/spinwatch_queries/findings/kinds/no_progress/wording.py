"""What a stall's finding says, and what to change, for whoever reads it."""

from typing import NamedTuple

from spinwatch.core.progress import SUGGESTED_PATIENCE
from spinwatch.core.vendors import programs
from spinwatch.core.vendors.programs import Program
from spinwatch_queries import units
from spinwatch_queries.findings.diagnosis import names


class _Words(NamedTuple):
    outcome: str
    change: str  # for one who owns the agent's code
    rule: str  # for a program that takes only instructions


_CAUSES = {
    "repeated_error": _Words(
        "met an error already seen",
        "Have {tool} say when an error is final and what to try instead",
        "to stop and report when {tool} gives the same error twice",
    ),
    "same_call": _Words(
        "asked the same and got the same",
        "Have {tool} say that nothing has changed since the same call",
        "not to repeat a call to {tool} unless something has changed",
    ),
    "known_results": _Words(
        "brought nothing new",
        "Have {tool} say when a result is one that the model has already seen",
        "to use what {tool} has already returned before it asks again",
    ),
    "same_failure": _Words(
        "met the same failure again, whatever was tried in between",
        "Have {tool} say when a failure is the same as before, and ask the model to find its cause or report it",
        "to stop editing and find the cause when {tool} fails the same way twice",
    ),
    "same_output": _Words(
        "gave the same output again, whatever was done in between",
        "Have {tool} say when its output is the same as before the last edit",
        "to check that it runs the code that it edits when {tool} gives the same output twice",
    ),
    "refused_edits": _Words(
        "had their edits refused in the same words",
        "Have {tool} say which line it refuses and what it would accept",
        "to read the file again when {tool} refuses an edit twice",
    ),
    "undone_edits": _Words(
        "only made earlier edits again",
        "Have {tool} say when an edit was made before, and ask for one change that meets every need",
        "to stop and say which requirements conflict when it is about to repeat or undo its own edit",
    ),
    "output_limit": _Words(
        "came to nothing because the reply was cut at its output limit",
        "Raise max_tokens, or have {tool} take long content in parts",
        "to write long files in several parts",
    ),
    "polling": _Words(
        "only polled a job that had no news, and each poll sent the whole prompt again",
        "Have {tool} wait longer, or until the job has news, before it returns",
        "to wait as long as {tool} allows in one call, instead of polling",
    ),
    "handoff_loop": _Words(
        "handed the request to an agent that had already had it",
        "Do not let {tool} hand the request back to an agent that has had it, and name one agent that must answer",
        "not to hand a request back to an agent that has had it",
    ),
    "handed_down": _Words(
        "handed the task on to another subagent unchanged",
        "Do not offer {tool} to subagents, or limit how deep they may go",
        "that a subagent must do its task itself, and not pass it to {tool}",
    ),
    "same_answer": _Words(
        "did nothing, and were each met with the same answer",
        "End the loop when the model repeats a reply or answers without an action, instead of prompting it again",
        "to end its turn when nothing is left to do",
    ),
    "circular_talk": _Words(
        "only repeated or closed what had been said",
        "End the chat when a speaker repeats itself or the task is answered, with a termination condition",
        "not to say again what has been said",
    ),
}


def summary(cause: str, repeats: int, tools: list[str], when: str, failure: str) -> str:
    steps = f"{units.count(repeats, 'call')} to {names(tools)}" if tools else units.count(repeats, "step")
    said = " ".join(filter(None, [steps, when, _CAUSES[cause].outcome]))
    return f'{said}: "{failure.rstrip(".")}".' if failure else f"{said}."


def fix(cause: str, tools: list[str], reader: Program) -> str:
    change, rule = (text.format(tool=names(tools) or "the command") for text in _CAUSES[cause][1:])
    if not reader.owns_code:
        change = f"Tell {reader.name}, {reader.instructions}, {rule}"
        if cause == "same_answer" and not tools:
            change = f"End the goal, script or hook that keeps prompting {reader.name} once its answer repeats"
    if cause == "polling":  # No brake stops a run that waits.
        return f"{change}."
    if reader is programs.PYTHON:
        return f"{change}. To stop a stalled run, use `spinwatch.run(patience={SUGGESTED_PATIENCE})`."
    return f"{change}. To stop a stalled run, start it with `spinwatch wrap --patience {SUGGESTED_PATIENCE}`."
