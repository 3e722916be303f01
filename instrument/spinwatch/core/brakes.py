"""The limits of one run, and what it has used of them."""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from spinwatch.core.limits import reached
from spinwatch.core.progress.records import Exchange, Heard, Step
from spinwatch.core.progress.tracker import Tracker
from spinwatch.core.usage import Usage

RELEASED = "The answer was released unverified"  # A brake whose reason starts with this has stopped nothing.
SECURITY = " (security)"  # It ends the span name of a guard that never releases an answer.


class Stopped(Exception):
    """A brake stopped the run before its next model call. `brake` is the name of the limit."""

    def __init__(self, brake: str, reason: str) -> None:
        super().__init__(brake, reason)
        self.brake = brake
        self.reason = reason

    def __str__(self) -> str:
        return self.reason

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopped, (self.brake, self.reason)


class Brakes:
    def __init__(
        self,
        max_rejections: int | None = None,
        patience: int | None = None,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        clock: Callable[[], float] | None = None,  # in seconds; a replay has its own
        exempt_tools: Sequence[str] = (),
    ) -> None:
        self._max_rejections, self._patience = max_rejections, patience
        self._max_cost, self._max_tokens, self._max_seconds = max_cost, max_tokens, max_seconds
        self._clock = clock or time.monotonic
        self._started = self._clock()
        self._rejections = self._tokens = 0
        self._cost = 0.0
        self._answered = self._answer_rejected = False
        self._progress = Tracker(exempt_tools)
        self._repeats = 0  # It never falls, or a client would get through by retrying the refused call.
        self._blind: tuple[str, str] | None = None  # a budget that can no longer be counted, and why
        self.released = False
        self.holds_answer = False  # a security check has rejected the latest answer, so no guard may release it
        self.reported: set[str] = set()

    def note_answer(self) -> None:
        self._answered, self._answer_rejected, self.released, self.holds_answer = True, False, False, False

    def note_rejection(self, security: bool = False) -> None:
        """An answer counts once, however many guards reject it. Where no answer is seen, each rejection counts."""
        self._rejections += not self._answer_rejected
        self._answer_rejected = self._answered
        self.holds_answer |= security and self._answered

    def release_reason(self) -> str | None:
        """Say why the latest answer must be released, if the limit of rejections is reached."""
        if self._max_rejections is None or self._rejections - self._answer_rejected < self._max_rejections:
            return None
        return f"{RELEASED}, at the limit of {_plural(self._max_rejections, 'rejection')}."

    def note_step(self, agent: Hashable, tool: str, step: Callable[[], Step | None], state: str) -> None:
        if self._patience is not None:
            self._progress.step(agent, "step", tool, step(), state)

    def note_prompt(self, agent: Hashable, heard: Callable[[], Heard], state: str) -> None:
        if self._patience is not None:
            self._progress.prompt(agent, "call", heard(), state)

    def note_reply(self, agent: Hashable, exchange: Callable[[], Exchange]) -> None:
        if self._patience is not None:
            self._progress.reply(agent, "call", exchange())

    def note_usage(self, model: str, usage: Usage, cost_usd: float | None, *, finished: bool = True) -> None:
        self._tokens += (usage.input_tokens or 0) + (usage.output_tokens or 0)
        self._cost += cost_usd or 0
        unpriced = self._max_cost is not None and cost_usd is None
        if usage.counted and unpriced:
            remedy = "Add [[prices]] to spinwatch.toml, or use max_tokens or max_seconds."
            self._blind = "max_cost", f"there is no price for {model}. {remedy}"
        elif finished and not usage.counted and (unpriced or self._max_tokens is not None):
            why = f"{model} reported no usage. For a stream, set stream_options={{'include_usage': True}}."
            self._blind = "max_cost" if self._max_tokens is None else "max_tokens", why

    def tripped(self) -> tuple[str, str] | None:
        """Return the brake that forbids another model call, with its reason."""
        seconds = self._clock() - self._started
        if self._blind:
            return self._blind[0], f"{self._blind[0]} cannot be enforced: {self._blind[1]}"
        if self._max_rejections is not None and self._rejections > self._max_rejections:
            rejections = _plural(self._rejections, "rejection")
            return "max_rejections", f"Stopped after {rejections}; the limit is {self._max_rejections}."
        if self._patience is not None:
            self._repeats = max(self._repeats, self._progress.stalled)
            if self._repeats >= self._patience:
                return "patience", f"Stopped after {_plural(self._repeats, 'repeat')} with nothing new."
        if reached(self._cost, self._max_cost):
            return "max_cost", f"Stopped after spending ${self._cost:.4f}; the limit is ${self._max_cost:g}."
        if reached(self._tokens, self._max_tokens):
            return "max_tokens", f"Stopped after {self._tokens:,} tokens; the limit is {self._max_tokens:,}."
        if reached(seconds, self._max_seconds):
            return "max_seconds", f"Stopped after {seconds:.1f} s; the limit is {self._max_seconds:g} s."
        return None


def _plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
