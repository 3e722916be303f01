"""The rule. A step is a repeat if it brings back something that its agent has lately had.

    a failure that it has just met, whatever was read or edited in between
    a result or lines that it has seen, with nothing changed in between
    an output that one edit after another leaves as it is, unless that says that all is well
    the same message, after a short reply with no action

A receipt such as "ok" may come for any number of different requests. When in doubt, a step is progress.
No rule reads a tool's name.
"""

from collections import deque
from itertools import islice, takewhile

import msgspec

from spinwatch.core.progress.actions import rewords
from spinwatch.core.progress.records import BRIEF_CHARS, CONTENT_CHARS, HASH_CHARS, SAMPLED_LINES, Step, split_hashes
from spinwatch.core.progress.verdicts import Reason, Verdict

MESSAGE = "\0"  # in place of a tool's name, for a reply that a message answered

_REMEMBERED_STEPS = 100
_FAR = 15  # turns after which a report of failure is forgotten
_NEAR = 5  # and anything shorter
_ALIKE = 0.75  # the share of their lines that two failures must have in common
_KNOWN = 0.9  # the share of a result's lines that must have been seen
_FEW_LINES = 5  # fewer may be the harness's own
_VALUE_CHARS = 80
_RECEIPT_CHARS = 1_000  # a receipt for content may be this long
_FRAMED = 3  # unlike results, after which a line that they share is the harness's
_CHANGES = (Reason.CHANGE, Reason.ANSWER, Reason.NEW_FAILURE)


class Seen(msgspec.Struct, eq=False):
    tool: str
    step: Step
    verdict: Verdict
    number: int
    request: int  # a hash of the tool's name and the action
    result: int  # without the harness's lines
    is_content: bool  # the request is long enough to be an edit or a script, and not a query
    failures: frozenset[str]
    lines: frozenset[str] = frozenset()  # read when they are first compared, and dropped once too far back for that

    def asks_as(self, other: "Seen") -> bool:
        return self.request == other.request


Judgement = tuple[Reason, Seen | None]  # with the step whose failure or output came back


class Judge:
    def __init__(self) -> None:
        self._seen: deque[Seen] = deque(maxlen=_REMEMBERED_STEPS)  # the latest first
        self._count = self._changed_at = 0  # numbers of steps
        self._met: set[int] = set()  # the requests and results of those steps, and of some that were forgotten
        self._frames: dict[int, dict[int, str]] = {}  # by a line's shape: the results that had it, and their requests

    def forget(self) -> None:
        self._seen.clear()

    def judge(self, tool: str, step: Step, verdict: Verdict) -> Verdict | None:
        """Set the verdict's reason, and return the verdict on the step whose failure or output came back, if any."""
        self._count += 1
        request, result = hash((tool, step.action.digest)), self._unframed(step)
        failures = frozenset(split_hashes(step.failures) if step.failures else ())
        now = Seen(tool, step, verdict, self._count, request, result, step.action.chars >= CONTENT_CHARS, failures)
        verdict.reason, earlier = self._rule(now)
        is_new_attempt = failures and now.is_content and not any(map(now.asks_as, self._seen))
        if verdict.reason in _CHANGES or is_new_attempt:  # After one that failed, it is fair to read the file again.
            self._changed_at = now.number
        self._seen.appendleft(now)
        if len(self._seen) > _FAR:
            self._seen[_FAR].lines = frozenset()
        if len(self._met) > 10 * _REMEMBERED_STEPS:
            self._met = {number for old in self._seen for number in (old.request, old.result)}
        self._met.update((request, result))
        return earlier.verdict if earlier else None

    def _rule(self, now: Seen) -> Judgement:
        step, request, result = now.step, now.request, now.result
        same, asked, again = [], [], None
        if result in self._met or request in self._met:
            same = [old for old in self._seen if old.result == result]
            asked = [old for old in self._seen if old.request == request and self._is_unchanged(old)]
            again = next(filter(now.asks_as, same), None)

        if again and again in asked and self._is_waiting(now, again, asked):
            has_news = any(old.verdict.reason is Reason.NEW_RESULT for old in self._since(again))
            return Reason.LOOK if has_news else Reason.POLL, None
        if now.failures and (earlier := self._same_failure(now)):
            return self._name_of_failure(now, earlier), earlier
        if now.failures and not again:
            return Reason.NEW_FAILURE, None
        if step.does_nothing or (now.tool == MESSAGE and not step.action.is_command and self._is_idle(now)):
            return Reason.IDLE, None
        if again in asked:
            is_edit = now.is_content and step.chars <= BRIEF_CHARS and again is not self._seen[0]
            return Reason.SAME_EDIT if is_edit else Reason.SAME_CALL, None
        if again:
            return (Reason.SAME_OUTPUT, again) if self._edits_missed(now, again) else (Reason.LOOK, None)
        if asked and not all(old.failures for old in asked):
            return Reason.SAME_EDIT if now.is_content and step.quotes_action else Reason.NEW_RESULT, None
        return self._of_new_request(now, same)

    def _of_new_request(self, now: Seen, same: list[Seen]) -> Judgement:
        """`same` are the steps that had its result."""
        step = now.step
        near = same and [old for old in same if _turns_since(old, now) <= _NEAR and old.tool == now.tool]
        if now.is_content and near and step.quotes_action and step.chars > BRIEF_CHARS and not step.says_passed:
            return Reason.REFUSED_EDIT, near[0]
        if now.is_content and (step.quotes_action or step.chars <= (_RECEIPT_CHARS if same else BRIEF_CHARS)):
            return Reason.CHANGE, None
        if near and any(_asks_in_other_words(step, old.step) for old in near):
            return Reason.KNOWN_RESULT, None
        if step.chars <= _longest_answer(step, is_known=bool(same)):
            return Reason.ANSWER, None
        if same:
            return Reason.KNOWN_RESULT if self._is_unchanged(same[0]) else Reason.LOOK, None
        return Reason.KNOWN_RESULT if self._has_read(now) else Reason.NEW_RESULT, None

    def _is_waiting(self, now: Seen, again: Seen, asked: list[Seen]) -> bool:
        """Say whether the agent waits for a job: someone says so, or the answer has been seen to change by itself."""
        if now.tool == MESSAGE and not now.step.action.is_command:
            return False
        return len({old.result for old in asked}) > 2 or any(old.step.says_busy for old in (now, *self._since(again)))

    def _same_failure(self, now: Seen) -> Seen | None:
        """A refusal says little, so it is another one once the request went through, or if it is of another item."""
        step = now.step
        refuses_edit = step.opens_with_error and step.quotes_action
        is_refusal = step.chars <= 2 * BRIEF_CHARS or step.names_obstacle or refuses_edit
        has_moved_on = step.says_nothing_found and not now.is_content
        for old in takewhile(lambda old: _turns_since(old, now) <= _FAR, self._seen):
            if len(now.failures & old.failures) >= _ALIKE * len(now.failures | old.failures):
                is_named = step.names_obstacle or step.names_tests
                goes_on = is_named or old.verdict.returns or _asks_in_other_words(step, old.step)
                is_over = (has_moved_on and not goes_on) or _turns_since(old, now) > _NEAR
                return None if is_refusal and is_over and not now.asks_as(old) else old
            if is_refusal and now.asks_as(old) and not old.failures:
                break
            has_moved_on |= old.verdict.reason in (Reason.CHANGE, Reason.ANSWER)
        return None

    def _name_of_failure(self, now: Seen, earlier: Seen) -> Reason:
        if now.step.quotes_action and now.step.opens_with_error:
            return Reason.REFUSED_EDIT
        is_new_attempt = now.is_content and not now.asks_as(earlier)
        return Reason.SAME_FAILURE if is_new_attempt or not self._is_unchanged(earlier) else Reason.SAME_ERROR

    def _edits_missed(self, now: Seen, again: Seen) -> bool:
        """Say whether the agent edited and ran it again, with no other check to go by."""
        between = self._since(again)
        if now.step.says_passed or _turns_since(again, now) > _NEAR or any(old.failures for old in (now, *between)):
            return False
        return again.verdict.reason is not Reason.CHANGE and any(old.verdict.reason is Reason.CHANGE for old in between)

    def _is_idle(self, now: Seen) -> bool:
        """Say whether the agent met the same message as before, but for a counter, with a reply that adds nothing."""
        step, reply = now.step, now.step.action
        near = takewhile(lambda old: _turns_since(old, now) <= _NEAR, self._seen)
        alike = [old for old in near if old.result == now.result or (old.step.shape == step.shape and step.chars > 20)]
        if any(now.asks_as(old) or rewords(reply, old.step.action) for old in alike):
            return True
        # A person who says "next" may get many short answers. A long, fixed message is a harness's.
        is_short = reply.chars <= (2 * CONTENT_CHARS if step.chars > _VALUE_CHARS else _VALUE_CHARS)
        return is_short and any(reply.values in ("", old.step.action.values) for old in alike)

    def _has_read(self, now: Seen) -> bool:
        """Say whether the result is a part of a longer one that was read since the last change."""
        if len(now.step.lines) < _FEW_LINES * HASH_CHARS:
            return False
        read = list(islice(self._seen, min(_FAR, now.number - self._changed_at)))
        longer = [old for old in read if now.step.chars < _KNOWN * old.step.chars]  # One as long may lack a line.
        if not longer or not any(len(_lines(now) & _lines(old)) >= _FEW_LINES for old in longer):
            return False
        lines, known, sampled_to = now.lines, set[str](), "g"
        for old in read:
            if len(shared := lines & _lines(old)) >= _FEW_LINES:
                known |= shared
                if len(old.step.lines) == SAMPLED_LINES * HASH_CHARS:  # It may have had any higher hash.
                    sampled_to = min(sampled_to, old.step.lines[-HASH_CHARS:])
        return len(known) >= _KNOWN * len(known | {line for line in lines if line <= sampled_to})

    def _unframed(self, step: Step) -> int:
        """A line that comes with one unlike result after another is the harness's, and its numbers are no news."""
        if len(self._frames) > 10 * _REMEMBERED_STEPS:
            self._frames = {shape: around for shape, around in self._frames.items() if len(around) >= _FRAMED}
        result = step.result
        for shape, line in step.numbered:
            if (around := self._frames.get(shape)) is None:
                self._frames[shape] = {step.shape: step.action.digest}
            elif len(around) >= _FRAMED:
                result -= line
            elif step.action.digest not in around.values():
                around[step.shape] = step.action.digest
        return result

    def _is_unchanged(self, since: Seen) -> bool:
        return since.number >= self._changed_at

    def _since(self, earlier: Seen) -> list[Seen]:
        return list(takewhile(lambda old: old is not earlier, self._seen))


def _lines(seen: Seen) -> frozenset[str]:
    if not seen.lines:
        seen.lines = frozenset(split_hashes(seen.step.lines))
    return seen.lines


def _turns_since(old: Seen, now: Seen) -> int:
    return now.verdict.turn - old.verdict.turn


def _asks_in_other_words(step: Step, earlier: Step) -> bool:
    """To ask for the next page of nothing counts as that too."""
    turns_page = step.says_nothing_found and "" != step.action.unnumbered == earlier.action.unnumbered
    return turns_page or rewords(step.action, earlier.action)


def _longest_answer(step: Step, *, is_known: bool) -> int:
    """Up to this size a result is a value or an all-clear, which different requests may well share."""
    if not is_known or step.action.is_query:
        return _VALUE_CHARS
    return _RECEIPT_CHARS if step.says_passed and not step.says_busy else BRIEF_CHARS
