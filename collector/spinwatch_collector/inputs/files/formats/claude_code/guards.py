"""Hooks and permission checks in a Claude Code transcript, as guard firings."""

import re

from spinwatch_collector.inputs.files.conversation import PERMISSION, Firing
from spinwatch_collector.inputs.files.formats.claude_code.lines import Hook, Line
from spinwatch_collector.inputs.files.values import text_of

STOP = "Stop"

# Matched at the start of a failed result only, because a command's own output can quote any of these.
_HOOK_DENIAL = re.compile(
    r"(?:<tool_use_error>|Error: )?(?:Hook )?(?P<hook>(?:PreToolUse|PermissionRequest)(?::\S+)?) "
    r"(?:hook (?:blocking )?error|denied|blocked)"
    r"|(?P<tool>\S+) operation blocked by hook"
)
_PERMISSION_DENIAL = re.compile(
    r"(?:<tool_use_error>|Error: )?(?:The user doesn.t want to (?:proceed|take this action)"
    r"|Permission (?:to use|to read|to edit|for this) .*?denied"
    r"|\S+ requested permissions? to .*?haven.t granted"
    r"|This (?:\S+ )?command (?:contains multiple operations|requires approval))",
    re.DOTALL,
)
_NOT_DENIALS = ("interrupted", "cancelled")
_STOP_FEEDBACK = re.compile(r"(?:Subagent)?Stop hook feedback:\s*")
_CRASH = re.compile(r"Failed (?:with non-blocking|to run)|.*?(?:JSON validation failed|timed out after)")
_VERDICTS = {
    "hook_success": "pass",
    "hook_blocking_error": "reject",
    "hook_stopped_continuation": "reject",
    "hook_non_blocking_error": "error",
    "hook_error_during_execution": "error",
}
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PermissionRequest")


def denial(line: Line, tool_call_id: str, result: str) -> Firing | None:
    """Give the refusal that a failed tool result stands for, if any."""
    if hook := _HOOK_DENIAL.match(result):
        return Firing(hook["hook"] or f"PreToolUse:{hook['tool']}", "reject", result, tool_call_id)
    kind = line.tool_denial_kind
    if kind not in _NOT_DENIALS if kind else _PERMISSION_DENIAL.match(result):
        return Firing(PERMISSION, "reject", result, tool_call_id)
    return None


def stop_feedback(text: str) -> Firing | None:
    """A Stop hook sends the model back to work with a user message."""
    feedback = _STOP_FEEDBACK.match(text)
    return feedback and Firing(STOP, "reject", text[feedback.end() :])


def stop_summary(line: Line) -> Firing:
    errors = [text_of(error) for error in line.hook_errors or ()]
    if blocks := [error for error in errors if not _CRASH.match(error)]:
        return Firing(STOP, "reject", blocks[0])
    return Firing(STOP, "error", errors[0]) if errors else Firing(STOP, "pass")


def hook_outcome(hook: Hook) -> Firing | None:
    """Only hooks that judge the model's work count: one that runs when a session starts guards nothing."""
    if not (verdict := _VERDICTS.get(hook.type or "")):
        return None
    error = hook.blocking_error
    reason = text_of((error.get("blockingError") if isinstance(error, dict) else error) or hook.stderr)
    event = hook.hook_event or (hook.hook_name or "").partition(":")[0]
    if event in _TOOL_EVENTS:
        return Firing(hook.hook_name or event, verdict, reason, hook.tool_use_id or "")
    # One Stop hook's success says nothing of the others; the summary line tells when all passed.
    return Firing(STOP, verdict, reason) if event.endswith(STOP) and verdict != "pass" else None
