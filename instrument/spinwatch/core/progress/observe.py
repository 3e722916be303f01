"""Reduce a tool step or a model call to a fingerprint."""

import re
import struct
from collections.abc import Callable
from functools import cached_property

from xxhash import xxh32_intdigest

from spinwatch.core.messages import Message
from spinwatch.core.progress import actions, lines, signs
from spinwatch.core.progress.records import BRIEF_CHARS, SAMPLED_LINES, Action, Exchange, Heard, Said, Step, write
from spinwatch.core.prompt import Prompt
from spinwatch.core.segments import ASSISTANT, RESULT

_MAX_CHARS = 65_536
_END_CHARS = 32_768  # of a result; what lies between its ends is hashed whole
_END_LINES, _FAILURE_LINES = 5, 24
_COUNTER_CHARS = 80
_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_TAIL_CHARS = 6_000
_ENDING_CHARS = 16
_OBSERVATION = "\nObservation:"  # some ReAct agents, such as CrewAI's, add the result to the model's own message

Observer = Callable[..., Step]  # `tool_step`, or one that remembers its answers


def fingerprint(arguments: str, result: str | None, *, failed: bool = False) -> str:
    """Fingerprint a tool step. `result` is None when it was not recorded; the fingerprint is then empty."""
    return "" if result is None else write(tool_step(arguments, result, failed=failed))


def from_stored(arguments: str, result: str, chars: int | None, edges: str, *, failed: bool) -> str:
    """Fingerprint a step whose result may have been cut. What is missing is known by its size and edges."""
    return fingerprint(
        arguments, f"{result}\ncut at {chars} {edges}" if (chars or 0) > len(result) else result, failed=failed
    )


def call_fingerprint(heard: Heard | None, reply: str | None) -> str:
    """`reply` is None when it asked for tools, or was not recorded."""
    return write(Exchange(heard, None if reply is None else said(reply)))


def tool_step(arguments: str, result: str, *, failed: bool = False) -> Step:
    return _step(*actions.of_arguments(arguments), result, failed=failed)


def said(reply: str) -> Said:
    written = [line for line in reply[:_MAX_CHARS].split("\n") if line.strip()]
    first_line = actions.whole(written[0])[:6] if written else ""
    last_line = _in_order(written[-1:])
    return Said(actions.of_reply(reply)[0], len(reply), len(written), first_line, _ending(reply), last_line)


def heard_after(answer: str, message: str | None, depth: int) -> Heard:
    """Observe the message that followed a reply of the model's. It is None if the prompt ends with the reply."""
    answer, marker, observed = answer.partition(_OBSERVATION)
    told = f"{observed}\n{message or ''}" if marker else message or ""
    action, values = actions.of_reply(answer, told)
    step = _step(action, values, lines.without_counters(told))
    if not (action.is_command or step.names_tests or signs.opens_with_error(" ".join(told[:80].split()[:3]))):
        step.failures = ""  # a person may well mention errors
    step.guard = step.guard or signs.validator(told, within_task=True) or signs.parser(answer, message or "")
    return Heard(depth, has_answer=True, step=step, ending=_ending(told), prefilled=message is None and not marker)


def heard_alone(message: str, identities: list[str]) -> Heard:
    """Observe the last message of a prompt that holds no reply. It may be a scratchpad, which grows with each call."""
    tail = lines.without_counters(message[-_TAIL_CHARS:])
    last = [line for line in tail.split("\n") if line.strip()][-SAMPLED_LINES:]
    step = Step(actions.of_task(message), xxh32_intdigest(" ".join(sorted(set(identities))).encode()), len(message))
    step.opens_with_error = signs.opens_with_error("\n".join(last[-2:]))
    step.guard = signs.validator(message, within_task=True) or (signs.validator(message) if identities[1:] else "")
    return Heard(len(identities), step=step, ending=_ending(message), last_lines=_in_order(last))


def note(message: str) -> int:
    """Hash a message that came with tool results, without what a harness counts in it. No message gives 0."""
    if not (message := message and _REMINDER.sub("", message[:_MAX_CHARS]).strip()):
        return 0
    text = b"\n".join(lines.split(lines.without_counters(message)))
    return xxh32_intdigest(text if len(text) > _COUNTER_CHARS else text.translate(None, signs.DIGITS))


def headline(failure: str) -> str:
    """Pick the line of a failure that says the most, for a finding to quote."""
    return signs.most_telling(lines.unescaped(failure).split("\n"))


class Ending:
    """The end of a prompt, copied out of it so that the hashing can be left for later."""

    def __init__(self, prompt: Prompt, *, with_results: bool, observe: Observer = tool_step) -> None:
        """Set `with_results` where tool results may have no spans of their own."""
        self._observe = observe
        roles = prompt.roles
        start = max(roles.rfind(ASSISTANT) + 1, prompt.head)
        self._identities = prompt.ids[prompt.head :]
        self._stored = bool(prompt.request.previous_response_id)
        self._has_answer, self._has_results = ASSISTANT in roles, RESULT in roles[start:]
        self._answer, self._after = Message(ASSISTANT, []), list[Message]()
        if with_results or not self._has_results:
            first = start if self._has_answer or self._stored else max(start, len(roles) - 1)
            self._after = [prompt.message(at) for at in range(first, len(roles))]
            # With nothing between them, the model's messages are of several replies.
            self._answer = prompt.message(start - 1) if self._has_answer and not self._after else prompt.last_answer
        beside = [prompt.message(at).parts for at in range(start, len(roles))] if self._has_results else []
        self._note = "\n".join([part.text for parts in beside for part in parts if part.kind != "result"])
        self.chars = sum([len(part.text) for message in (self._answer, *self._after) for part in message.parts])

    @cached_property
    def heard(self) -> Heard:
        depth = len(self._identities)
        if self._has_results:
            return Heard(depth, self._has_answer, has_results=True, step=self._results(), note=note(self._note))
        message = "\n".join([message.readable for message in self._after])
        if not (self._has_answer or self._stored):
            return heard_alone(message, self._identities)
        heard = heard_after(self._answer.text or self._answer.readable, message if self._after else None, depth)
        heard.has_answer, heard.continues_stored = self._has_answer, self._stored
        return heard

    def shrink(self) -> None:
        """Hash a long ending now, and let its text go."""
        if self.chars > 50_000:
            _ = self.heard
            self._answer, self._after = Message(ASSISTANT, []), []

    def _results(self) -> Step | None:
        if not (results := [result for message in self._after for result in message.only("result")]):
            return None
        arguments = "\n".join([call.text for call in self._answer.only("call")])
        failed = all(result.failed for result in results)
        return self._observe(arguments, "\n".join([result.text for result in results]), failed=failed)


def _step(action: Action, values: list[str], result: str, *, failed: bool = False) -> Step:
    text, middle = signs.without_repeat_warning(result), ""
    if len(text) > 2 * _END_CHARS:
        text, middle = text[:_END_CHARS] + text[-_END_CHARS:], text[_END_CHARS:-_END_CHARS]
    text = lines.unescaped(text)
    rest = lines.without_quotation(text, values)
    # A terminal repeats the command, a search its query, and a service the record that it saved.
    is_quoted = rest is not None and not (action.is_query or text.startswith(tuple([v[:40] for v in values if v[40:]])))
    text = text if rest is None else rest
    opens_with_error, reported = signs.opens_with_error(text), signs.reports_failure(text, by_status=failed)
    # A longer result may only mention an error.
    failed = opens_with_error and (len(text) <= 2 * BRIEF_CHARS or is_quoted) if reported is None else reported
    kept = lines.split(lines.without_echo(text, values, is_query=action.is_query, is_error=failed))
    hashes = list(map(xxh32_intdigest, kept))
    ends = kept if len(kept) <= 2 * _END_LINES else kept[:_END_LINES] + kept[-_END_LINES:]
    shapes = zip(b"\n".join(ends).translate(None, signs.DIGITS).split(b"\n"), ends, strict=False)
    step = Step(
        action,
        result=sum(hashes) + (int(actions.whole(middle), 16) if middle else 0),
        chars=sum(map(len, kept)) + len(middle),
        shape=xxh32_intdigest(b"\n".join(kept).translate(None, signs.DIGITS)),
        lines=_as_hex(actions.smallest(hashes, SAMPLED_LINES)),
        numbered=[(xxh32_intdigest(shape) >> 8, xxh32_intdigest(line)) for shape, line in shapes if shape != line],
        opens_with_error=opens_with_error,
        quotes_action=is_quoted and (failed or not signs.is_json(text)),
        says_passed=not failed and signs.says_passed(text, values),
        says_nothing_found=signs.says_nothing_found(text),
        says_busy=signs.says_busy(text, values),
        does_nothing=signs.does_nothing(values),
        guard=signs.validator(result),
    )
    if failed:
        named = signs.named_failures(kept)
        obstacles = signs.obstacles(named)
        failures = obstacles or signs.without_counts(named or kept or [b""], is_brief=step.chars <= BRIEF_CHARS)
        step.failures = _as_hex(sorted(map(xxh32_intdigest, failures))[:_FAILURE_LINES])
        step.names_obstacle, step.names_tests = bool(obstacles), signs.names_tests(text)
    return step


def _in_order(written: list[str]) -> str:
    return _as_hex([xxh32_intdigest(b"".join(lines.split(line + "\n"))) for line in written])


def _as_hex(hashes: list[int]) -> str:
    """Write the first three of each hash's four bytes."""
    packed = bytearray(struct.pack(f">{len(hashes)}I", *hashes))
    del packed[3::4]
    return packed.hex()


def _ending(text: str) -> str:
    last_line = text.rstrip()[-_ENDING_CHARS:].rpartition("\n")[2].strip()
    return last_line and actions.whole(last_line)[:6]
