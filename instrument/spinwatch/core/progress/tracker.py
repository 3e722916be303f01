"""Follow a run and count each agent's repeats, for the finding, the run page, the brake and what-if alike."""

from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from spinwatch.core.progress.actions import likeness
from spinwatch.core.progress.judge import MESSAGE, Judge
from spinwatch.core.progress.records import BRIEF_CHARS, Action, Exchange, Heard, Said, Step, split_hashes
from spinwatch.core.progress.talk import Talk
from spinwatch.core.progress.verdicts import Reason, Verdict

_REMEMBERED_AGENTS = 64
_REMEMBERED_NEWS = 1_000
_SAME_TASK = 0.6  # the share of a task's words that a request must hold


class _Streak:
    """A streak counts turns and not steps, since the tools that one reply asks for are one decision."""

    def __init__(self) -> None:
        self.turn = self.stalled = 0
        self._last: Verdict | None = None
        self._stalled_in = 0

    def end(self) -> None:
        self._last, self.stalled = None, 0

    def add(self, verdict: Verdict, earlier: Verdict | None = None) -> Verdict:
        """`earlier` is the verdict on the step whose failure or output came back."""
        reason, last = verdict.reason, self._last
        counts = reason.is_stale and reason is not Reason.POLL
        if earlier:
            verdict.returns = earlier.returns + (counts and earlier.turn != verdict.turn)
            verdict.follows = (earlier,) if earlier.returns else ()
        if counts:
            verdict.in_a_row = last.in_a_row + (last.turn != verdict.turn) if last else 1
            verdict.follows += (last,) if last else ()
            self._last = verdict
        elif reason is not Reason.POLL:
            self._last = None
        if self._stalled_in != verdict.turn:
            self._stalled_in, self.stalled = verdict.turn, 0
        if counts:
            self.stalled = max(self.stalled, verdict.repeats)
        return verdict


class _Agent:
    """One conversation, which an agent may hand to another."""

    def __init__(self) -> None:
        self.judge, self.streak = Judge(), _Streak()
        self.news: set[Hashable] = set()  # the states and messages that it has had
        self.task = Action()
        self.uses_tools = False
        # Its latest call
        self.call_id = self.tool = ""
        self.heard: Heard | None = None
        self.said: Said | None = None
        self.has_steps = False

    def start_afresh(self) -> None:
        self.judge.forget()
        self.streak.end()

    def hears_news(self, news: Hashable) -> bool:
        """A state or a message that it has not had makes anything worth another look."""
        if not news or news in self.news:
            return False
        if len(self.news) > _REMEMBERED_NEWS:
            self.news.clear()
        self.news.add(news)
        self.start_afresh()
        return True

    def take(self, span_id: str, tool: str, step: Step | None, state: str) -> Verdict:
        verdict = Verdict(span_id, self.streak.turn, Reason.UNRECORDED)
        is_new_state = state and self.hears_news(state)
        # A validator that refuses the first attempt of a conversation is refusing another item.
        if not step or (step.guard and self.heard and not self.heard.has_answer):
            self.start_afresh()
        earlier = self.judge.judge(tool, step, verdict) if step else None
        if is_new_state:
            verdict.reason = Reason.NEW_STATE
        return self.streak.add(verdict, earlier)


class Tracker:
    """Give it each call's prompt, then its reply, then its tool steps. Each agent is judged by what it has seen."""

    def __init__(self, exempt_tools: Sequence[str] = ()) -> None:
        self._exempt_tools = exempt_tools
        self._agents: dict[Hashable, _Agent] = {}  # the least recently heard first
        self._latest = _Agent()
        self._talk, self._talkers = Talk(), _Streak()
        self._handed_down: tuple[_Agent, Action, Verdict] | None = None

    @property
    def stalled(self) -> int:
        """Give the most repeats that any agent's latest turn has reached. A poll is no repeat."""
        agents = [self._latest, *self._agents.values()]  # This is a copy, since another thread may add one.
        return max(self._talkers.stalled, *[agent.streak.stalled for agent in agents])

    def prompt(self, name: Hashable, span_id: str, heard: Heard | None, state: str = "") -> Verdict | None:
        """Where the previous reply has no tool steps, this gives the verdict on it, by what came back."""
        last = self._latest.heard
        takes_over = not self._agents or (heard and heard.has_answer and last and heard.depth > last.depth)
        known = self._agents.pop(name, None)
        agent = self._agents[name] = self._latest = known or (self._latest if takes_over else _Agent())
        for forgotten in () if known else list(self._agents)[:-_REMEMBERED_AGENTS]:
            self._agents.pop(forgotten, None)
        verdict, step = None, heard and _step_in(heard, agent.heard, agent.said)
        opening = heard.step if heard and not (heard.has_answer or heard.has_results or step) else None
        if agent.call_id and not agent.has_steps and not self._is_exempt(agent.tool):
            if not heard:  # It had finished, and was asked for something that the record does not show.
                agent.start_afresh()
            elif not step:
                agent.streak.end()
            elif heard.has_results or not (agent.uses_tools and agent.hears_news(step.shape)):
                verdict = agent.take(agent.call_id, agent.tool if heard.has_results else MESSAGE, step, state)
            else:
                verdict = agent.take(agent.call_id, MESSAGE, step, state)
                verdict.reason = Reason.NEW_MESSAGE
        if heard and heard.note:
            agent.hears_news(heard.note)
        agent.call_id, agent.heard, agent.said, agent.tool = span_id, heard, None, ""
        # A call on the side, such as one for a title, may come between a step and the prompt that delivers it.
        agent.task, agent.has_steps = (opening.action, agent.has_steps) if opening else (agent.task, False)
        agent.streak.turn += 1
        return verdict

    def reply(self, name: Hashable, span_id: str, exchange: Exchange, tool: str = "") -> Verdict | None:
        """Give a verdict if the reply only goes round in a talk. `tool` is the first that it asked for."""
        agent = self._agents.get(name, self._latest)
        agent.said, agent.tool = exchange.said, tool
        self._talkers.turn += 1
        if reason := self._talk.reply(exchange):
            return self._talkers.add(Verdict(span_id, self._talkers.turn, reason))
        self._talkers.end()
        return None

    def step(self, name: Hashable, span_id: str, tool: str, step: Step | None, state: str = "") -> Verdict | None:
        agent = self._agents.get(name, self._latest)
        agent.has_steps = agent.uses_tools = True
        agent.streak.turn += not agent.call_id
        self._talkers.end()
        if self._exempt_tools and self._is_exempt(tool):
            return None
        verdict = agent.take(span_id, tool, step, state)
        if step and agent.task.word_count > 4 and likeness(agent.task, step.action) >= _SAME_TASK:
            self._hand_down(agent, step.action, verdict)
        return verdict

    def _hand_down(self, agent: _Agent, request: Action, verdict: Verdict) -> None:
        """The agent gave a tool its own task. That is a repeat if another agent did so with the same task."""
        if self._handed_down and self._handed_down[0] is not agent:
            _, earlier_request, earlier = self._handed_down
            if request.values == earlier_request.values and likeness(request, earlier_request) >= _SAME_TASK:
                verdict.reason, verdict.returns, verdict.follows = Reason.HANDED_DOWN, earlier.returns + 1, (earlier,)
                agent.streak.stalled = verdict.returns
        self._handed_down = agent, request, verdict

    def _is_exempt(self, tool: str) -> bool:
        return bool(tool) and any(fnmatchcase(tool, pattern) for pattern in self._exempt_tools)


def _step_in(heard: Heard, before: Heard | None, said: Said | None) -> Step | None:
    """Find what came of the agent's previous reply, if this prompt shows it."""
    if not (step := heard.step) or not before:
        return step if heard.has_answer else None
    if heard.has_answer or heard.has_results:
        if not (heard.prefilled or heard.depth == before.depth):
            return step
        # A request sent again, or one of several conversations side by side, does not follow the last reply.
        follows = said.action == step.action if said else heard.has_results and before.step != step
        return step if follows else None
    if not said:
        return None
    if heard.continues_stored or (heard.depth > before.depth and not before.has_answer):
        return replace(step, action=said.action)
    if not (added := _added_lines(split_hashes(before.last_lines), split_hashes(heard.last_lines), said)):
        return None
    result, lines = sum([int(line, 16) for line in added]), "".join(sorted(set(added)))
    chars, failures = len(added) * BRIEF_CHARS // 4, lines if step.opens_with_error else ""
    return Step(said.action, result, chars, shape=result, lines=lines, failures=failures)


def _added_lines(old: list[str], new: list[str], said: Said) -> list[str]:
    """Find what a scratchpad gained after the reply, which began on the old prompt's last line or on the next."""
    anchor = old[-4:-1]
    if not anchor or said.action == Action():
        return []
    for end in range(len(new) - said.line_count - 1, len(anchor) - 1, -1):
        if new[end - len(anchor) : end] == anchor:
            return new[end + (new[end] == old[-1]) + said.line_count :]
    return []
