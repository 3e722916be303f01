"""What is remembered of a model call, to recognise the call that continues its conversation."""

from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple, Protocol, Self

from spinwatch.core.changes import History
from spinwatch.core.messages import Part
from spinwatch.core.progress.signs import validator
from spinwatch.core.prompt import Prompt
from spinwatch.core.reply import Reply
from spinwatch.core.segments import ASSISTANT, digest

REMEMBERED_TURNS = 1_000
_DISTINCTIVE_CHARS = 40  # a shorter answer, such as "Done.", ends many conversations


def text_mark(text: str) -> str:
    """Hash a text without its whitespace, which agents trim and clients join in their own ways."""
    return digest("".join(text.split()).encode(errors="replace"))


def _mark(calls: list[Part]) -> str:
    """Identify an answer that asks for tools, both in its reply and in the next prompt."""
    return (calls[0].id or text_mark(calls[0].name + calls[0].text)) if calls else ""


def _last_mark(prompt: Prompt) -> str:
    """Identify the last text of the model's latest turn, whose earlier messages may belong to earlier replies."""
    answers = (prompt.message(index) for index in range(prompt.roles.rfind(ASSISTANT), -1, -1))
    texts = (answer.text for answer in takewhile(lambda message: message.role == ASSISTANT, answers))
    return next(map(text_mark, filter(None, texts)), "")


class Caller(Protocol):
    """A thread or task, where those can be told apart."""

    def may_work_for(self, other: Self) -> bool: ...


class Turn:
    """With no prompt, it holds the place of a conversation whose first call is yet to come."""

    def __init__(self, prompt: Prompt | None, caller: Caller | None, started_ns: int = 0) -> None:
        self.scope: Any = None  # set in a bare loop, where only its turns know the run
        self.trace_id = ""
        self.caller = caller
        self.head = prompt.ids[: prompt.head] if prompt else []
        self.messages = prompt.ids[prompt.head :] if prompt else []
        self.started_ns = started_ns
        self.ended_ns = 0
        self.follows = self.continued = self.failed = self.rejected = self.lent = False
        self.response_id: str | None = None
        self.answer = self.answer_text = ""
        self.distinctive = False
        self.requests: list[Part] = []
        self.unclaimed: list[Part] = []  # the requests that no tool span has taken yet
        self.history: tuple[object, History] | None = None  # once its span is made, and what that depends on
        self.blank = prompt is None
        self.session = prompt.request.session if prompt else None
        self.previous_response_id = prompt.request.previous_response_id if prompt else None
        self.last_answer = (_mark(prompt.last_answer.only("call")) or _last_mark(prompt)) if prompt else ""
        self.position = (prompt.roles.count(ASSISTANT), self.last_answer, self.previous_response_id) if prompt else None
        self.result_count = len(prompt.results) if prompt else 0
        question = _question(prompt).encode(errors="replace")
        self._question = len(question), digest(question)

    def answered(self, reply: Reply | None, ended_ns: int) -> None:
        self.ended_ns = ended_ns
        self.failed = reply is None
        if reply:
            self.response_id = reply.id
            self.answer_text = text_mark(reply.text) if reply.text else ""
            self.answer = _mark(reply.calls) or self.answer_text
            self.distinctive = bool(reply.calls and reply.calls[0].id) or len(reply.text) >= _DISTINCTIVE_CHARS
            self.requests, self.unclaimed = reply.calls, list(reply.calls)

    def is_reworded_in(self, prompt: Prompt) -> bool:
        """Say whether the prompt's last message is this turn's with something added at either end."""
        size, identity = self._question
        question = _question(prompt).encode(errors="replace")
        return size > 0 and identity in (digest(question[:size]), digest(question[-size:]))


def _question(prompt: Prompt | None) -> str:
    return prompt.message(len(prompt.ids) - 1).text if prompt and prompt.ids else ""


class Turns:
    """The latest turn of each conversation, oldest first. Lock-free: readers work on a copy."""

    def __init__(self) -> None:
        self._turns: dict[Turn, None] = {}

    def newest_first(self) -> list[Turn]:
        return list(self._turns)[::-1]

    def add(self, turn: Turn) -> None:
        self._turns[turn] = None
        if len(self._turns) > REMEMBERED_TURNS:
            with suppress(RuntimeError):  # another thread changed it; the next call will trim
                while len(self._turns) > REMEMBERED_TURNS:
                    self.discard(next(iter(self._turns)))

    def discard(self, turn: Turn) -> None:
        self._turns.pop(turn, None)

    def link(self, prompt: Prompt, started_ns: int, caller: Caller | None = None, own: Turn | None = None) -> "Link":
        """Add a call's turn. `own` is the latest one of the calling thread or task."""
        turn = Turn(prompt, caller, started_ns)
        if previous := self._continued_by(turn, prompt, own):
            turn.follows = previous.follows or previous.messages != turn.messages
            previous.continued = True
        self.add(turn)
        return Link(self, turn, previous)

    def _continued_by(self, new: Turn, prompt: Prompt, own: Turn | None) -> Turn | None:
        if new.previous_response_id:
            candidates = [old for old in self.newest_first() if _is_named_by(old, new)]
            return own if own in candidates else next(iter(candidates), None)
        others = [old for old in self.newest_first() if old is not own and old.messages]
        present = set(new.messages) if others else set()
        candidates = [old for old in others if old.messages[-1] in present or old.answer == new.last_answer != ""]
        best, best_rank = None, None
        for old in [own, *candidates] if own and own.messages else candidates:
            if not (is_prefix := new.messages[: (shared := len(old.messages))] == old.messages):
                present = present or set(new.messages)
                shared = sum(map(present.__contains__, old.messages))
            # An answer that was in the old prompt already, as an example's may be, proves nothing.
            carried = old.answer == new.last_answer != "" and (old.follows or old.position != new.position)
            if _continues(old, new, shared, carried) or (old is own and _redoes(old, new, prompt, shared, carried)):
                if not candidates:
                    return old
                # A like conversation that is a step ahead shares more than the caller's own. A gateway knows no caller.
                extends_own = (old is own and shared == len(old.messages)) if own else is_prefix
                rank = carried, extends_own, len(present.intersection(old.messages)), old is own, not old.continued
                if best_rank is None or rank > best_rank:
                    best, best_rank = old, rank
        return best


class Link(NamedTuple):
    """A call's turn, and the one that it continues."""

    turns: Turns
    turn: Turn
    previous: Turn | None

    def answered(self, reply: Reply | None, ended_ns: int) -> None:
        self.turn.answered(reply, ended_ns)
        if self.previous:
            self.turns.discard(self.previous)


def _is_named_by(old: Turn, new: Turn) -> bool:
    """Where the provider holds the history, a call names the reply or the conversation that it follows."""
    name = new.previous_response_id
    return name in (old.response_id, old.session) or (old.failed and name == old.previous_response_id)


def _continues(old: Turn, new: Turn, shared: int, carried: bool) -> bool:
    """Judge by evidence that holds in any thread or task."""
    if old.messages == new.messages:
        same_caller = not (old.caller and new.caller) or old.caller.may_work_for(new.caller)
        return (old.failed or old.rejected) and not old.continued and same_caller
    if old.messages[-1] in new.messages[:-1]:
        return carried or shared * 2 > len(old.messages)
    return carried and old.distinctive


def _redoes(old: Turn, new: Turn, prompt: Prompt, shared: int, carried: bool) -> bool:
    """Weaker evidence will do for the caller's own latest turn: the same step comes again, after an edit."""
    if old.messages == new.messages:
        return old.head != new.head or old.failed or old.rejected
    if carried or ((old.rejected or old.failed) and old.is_reworded_in(prompt)):
        return True
    if old.head == new.head and validator(_question(prompt), within_task=len(new.messages) == 1):
        return True  # a library asks again, in a prompt of its own making
    # In a first call, all but the last message may be examples that every conversation starts with.
    return old.follows and len(new.messages) >= len(old.messages) and shared >= max(len(old.messages) - 1, 1)
