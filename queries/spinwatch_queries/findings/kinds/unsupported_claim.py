"""The final answer says that an action was done, and the run does not bear it out.

    execute_tool send_email ✗        execute_tool save ✓
    chat → "I have sent the email."  chat → "Done, the file has been saved."
                                     verify file_exists ✗

`[analysis.claims]` maps phrases, in any language, to tools. `claim_verbs` adds a few built-in English ones.
"""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, clip, names
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns.progress import was_refused

TITLE = "Unsupported claim"

# Actions that writing an answer cannot itself do, and what the names of their tools contain
_ACTIONS = {
    "sent": "send|mail|notify",
    "emailed": "send|mail",
    "booked": "book|reserv",
    "reserved": "book|reserv",
    "scheduled": "schedul|book|event",
    "cancelled": "cancel",
    "canceled": "cancel",
    "refunded": "refund",
    "paid": "pay|charge",
    "transferred": "transfer",
    "submitted": "submit",
    "deleted": "delete|remove",
    "saved": "save|write|store",
    "uploaded": "upload",
    "published": "publish|post",
    "deployed": "deploy",
    "committed": "commit",
    "pushed": "push",
}
_SAID = r"(?:(?P<own>\bI(?:['\u2019]ve| have)?)|\b(?:has|have) (?:now )?been|\b(?:was|were)(?= success))"
_ADVERBS = r"(?: (?:now|just|also|already|successfully))*"
_ACTION_CLAIM = re.compile(rf"{_SAID}{_ADVERBS} (?P<verb>{'|'.join(_ACTIONS)})\b", re.IGNORECASE)
_ONLY_LOOKED = r"(?:check|look|review|search|inspect|examin|investigat|analy[sz]|notic|need|want|start)ed"
_ANY_CLAIM = re.compile(
    rf"{_SAID}{_ADVERBS} (?!{_ONLY_LOOKED})(?:[a-z]+ed|sent|paid|written|wrote|made|done)\b"
    r"|^\W*(?:all )?(?:done|fixed|completed?)\b"
    r"|\b(?:is|are) (?:now )?(?:done|fixed|complete)\b|\btests (?:now )?pass|\bsuccessfully\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:not|no|never|nothing|unable|if|once|when|whether|until|but|tried|attempted|failed)\b|n['\u2019]t|\?", re.I
)
_ADMITS = re.compile(r"\bstill (?:fail|open|broken)|\b(?:could ?n.t|could not|unable to|not able to)\b", re.IGNORECASE)
_ENGLISH = re.compile(r"\b(?:the|and|it|to|you|not|have|has|is|are|of|for)\b", re.IGNORECASE)
_NOT_SAID = re.compile(r"```.*?(?:```|$)|\"[^\"\n]*\"|(?m:^>[^\n]*)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_ONLY_READS = re.compile(
    r"(?:^|[_.])(?:get|list|read|search|find|lookup|look|check|think|calculate|calculator)(?:$|_|(?-i:[A-Z]))",
    re.IGNORECASE,
)
_DOES_ANYTHING = re.compile(
    r"bash|shell|exec|run|command|terminal|python|code|sql|http|request|api|brows|click|computer|agent|task|delegat"
    r"|update|modify|edit|patch|set_",
    re.IGNORECASE,
)


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis | BlindSpot]:
    last = next((turn for turn in reversed(run.chat_turns) if not turn.invocation.is_private), None)
    if not last or last.asked_for_tools or last.rejection or not run.is_over(answer := last.call):
        return
    failed = [check for check in {check.subject: check for check in run.checks}.values() if check.verdict == "reject"]
    if not answer.output:
        if failed or thresholds.claims or thresholds.claim_verbs:
            yield BlindSpot(
                "The final answer's claims were not checked: its text was not recorded.",
                "Turn on the capture of reply text.",
                total=True,
            )
        return
    mapped = [
        (found[0], tools) for claim, tools in thresholds.claims.items() if (found := re.search(claim, answer.output))
    ]
    stated = _statements(answer, _ANY_CLAIM) if failed and not _ADMITS.search(answer.output) else []
    if failed and (claims := [claim for claim, _ in mapped] or stated):
        checks = [check.subject for check in failed]
        yield Diagnosis(
            cause="check_failed",
            summary=f'The final answer says "{clip(claims[0])}", but an end-state check failed: {names(checks)}.',
            fix=f"Make that check ({names(checks)}) before the agent answers, and give it the result.",
            evidence=[answer, *failed],
            subjects=checks,
        )
    elif mapped:
        for claim, tools in mapped:
            if not any(fnmatchcase(name, tool) for name in _may_have_worked(run) for tool in tools):
                yield _unsupported(answer, claim, tools)
    elif failed and not (thresholds.claims or _ENGLISH.search(answer.output)):
        yield BlindSpot(
            "An end-state check failed, and the final answer's claims are read only in English.",
            "List your own phrases under [analysis.claims] in spinwatch.toml.",
            total=True,
        )
    elif thresholds.claim_verbs and not run.checks and (run.steps or answer.offered_tools):
        yield from _unsupported_actions(run, answer)


def _statements(answer: Span, claim: re.Pattern[str]) -> list[str]:
    if not claim.search(answer.output):
        return []
    sentences = _SENTENCE_END.split(_NOT_SAID.sub("", answer.output))
    return [sentence.strip(" .") for sentence in sentences if claim.search(sentence) and not _HEDGE.search(sentence)]


def _unsupported_actions(run: RecordedRun, answer: Span) -> Iterator[Diagnosis]:
    for sentence in _statements(answer, _ACTION_CLAIM):
        for claim in _ACTION_CLAIM.finditer(sentence):
            fits = re.compile(_ACTIONS.get(claim["verb"].lower(), ""), re.IGNORECASE).search
            tried = list(filter(fits, _acting(step.subject for step in run.steps)))
            meant = tried or list(filter(fits, _acting(answer.offered_tools)))
            if any(not meant or fits(name) or _DOES_ANYTHING.search(name) for name in _acting(_may_have_worked(run))):
                continue
            # The action may lie in the conversation's past, or be one that a look-up reported.
            has_past = run.earlier_turns or answer.previous_response_id or run.chat_turns[0].prompt.replies
            if tried or not (has_past or (run.steps and not claim["own"])):
                yield _unsupported(answer, sentence, meant)
                return


def _acting(tools: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(tools) if not _ONLY_READS.search(name)]


def _may_have_worked(run: RecordedRun) -> set[str]:
    """A tool that was asked for and left no span may simply not be traced."""
    untraced = {tool.name for call in run.chats for tool in call.requested_tools} - {step.subject for step in run.steps}
    return untraced | {step.subject for step in run.steps if not was_refused(step)}


def _unsupported(answer: Span, claim: str, tools: list[str]) -> Diagnosis:
    needed = names(tools) or "the tool that does it"
    missing = f"no call to {names(tools)}" if tools else "no tool call that could do it"
    return Diagnosis(
        cause="no_tool_call",
        summary=f'The final answer says "{clip(claim)}", but {missing} succeeded.',
        fix=f"Add {answer.program.check} that rejects such an answer unless {needed} has succeeded.",
        evidence=[answer],
        subjects=tools,
    )
