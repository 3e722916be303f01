"""Link each turn to the one that it continues, through subagents and side calls, and say what changed between them.

    S U                 turn 1
    S U A R             turn 2 extends turn 1
    S' X                a side call: no link
    S" U A R A R        turn 4 edits turn 2 at segment 0

With prompts, that is the earlier turn that shares most segments. Without, it is the same agent's previous turn.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from operator import attrgetter

from spinwatch.core.progress.records import read_exchange, split_hashes
from spinwatch.core.segments import ASSISTANT, RESULT, SYSTEM, TOOLS
from spinwatch_queries.grouping import grouped
from spinwatch_queries.span import Event, Span
from spinwatch_queries.turns.invocations import Invocation
from spinwatch_queries.turns.turn import Edit, Turn

_CANDIDATES = 6
_TAIL = 3  # a turn is found again by its last few segments
_LONGEST_WALK = 50


class Linker:
    def __init__(self, earlier_turns: Sequence[Turn]) -> None:
        self.next: dict[Turn, Turn] = {}  # the first turn that continues each one
        self._converses: dict[Invocation, bool] = {}  # it is filled once a prompt is missing
        self._session = earlier_turns[-_CANDIDATES:]
        self._by_invocation: dict[Invocation, deque[Turn]] = defaultdict(lambda: deque(maxlen=_CANDIDATES))
        self._by_response = {turn.call.response_id: turn for turn in earlier_turns}
        self._by_segment: dict[tuple[int, str], Turn] = {}
        self._unindexed = list(earlier_turns)  # Most runs never need to find a turn by its segments.
        self._listed: dict[Turn, list[str]] = {}  # the ids of the prompts last compared, as edits often come in a row
        latest: dict[str, Turn] = {}
        for turn in earlier_turns:
            if (earlier := latest.get(turn.call.agent)) and (turn.held or turn.prompt.extends(earlier.prompt)):
                turn.earlier = earlier
            latest[turn.call.agent] = turn

    def extend(self, chats: list[Turn], linked: int) -> bool:
        """Link the chats after the first `linked`. Return False if those would now be linked in another way."""
        if not all(turn.prompt.length for turn in chats):
            before, self._converses = self._converses, _conversations(chats)
            if not before.items() <= self._converses.items():
                return False
        for turn in chats[linked:]:
            own = self._by_invocation[turn.invocation]
            if turn.held:
                turn.earlier = self._by_response.get(turn.call.previous_response_id)
            elif own and _is_next(own[-1], turn):  # as most are
                turn.earlier = own[-1]
            else:
                turn.earlier = self._match(turn, own) if turn.is_whole else self._previous(turn, own)
            if turn.earlier:
                self.next.setdefault(turn.earlier, turn)
                if turn.held or turn.edited_at is not None:
                    turn.edits = tuple(_edits(turn.earlier, turn))
            turn.compacted = _is_compacted(turn) or (bool(own) and _starts_from_summary(own[-1], turn))
            own.append(turn)
            self._by_response[turn.call.response_id] = turn
            self._unindexed.append(turn)
        return True

    def _previous(self, turn: Turn, own: deque[Turn]) -> Turn | None:
        call, opens = turn.call, not own and not turn.invocation.is_private
        before = [earlier for earlier in self._session if earlier.call.agent == call.agent] if opens else own
        if own and own[-1].cached_at <= call.start_ns and own[-1].call.model == call.model:  # as most are
            return own[-1] if self._converses[turn.invocation] else None
        recent = [earlier for earlier in reversed(before) if earlier.cached_at <= call.start_ns]
        if not recent or not (opens or self._converses[turn.invocation]):
            return None
        if opens and (recent[0].call.input_tokens or 0) > (call.input_tokens or 0):
            return None  # a new task under the same session id
        return next((earlier for earlier in recent if earlier.call.model == call.model), recent[0])

    def _match(self, turn: Turn, own: deque[Turn]) -> Turn | None:
        """Find the turn that a recorded prompt continues, and note on it where the two differ."""
        recent = [earlier for earlier in reversed(own) if _is_comparable(earlier, turn)]
        if recent and _is_next(recent[0], turn):
            return recent[0]
        new = turn.prompt.ids
        for earlier, old in self._most_shared(turn, new, recent):
            if turn.prompt.extends(earlier.prompt):
                return earlier
            at, is_latest = _first_difference(old, new), earlier in recent[:1]
            is_edit = at < len(new) and _is_edit(old, new, at, retried=is_latest and earlier.rejection is not None)
            lost_last = not is_edit and at == len(old) - 1 and len(new) > len(old)
            answered = lost_last and is_latest and _answers(turn.call, earlier.call)
            if lost_last and (any(one[0] == ASSISTANT for one in old[:at]) or (answered and new[at][0] == ASSISTANT)):
                turn.new_tail = True
                return earlier
            if is_edit or answered:
                turn.edited_at = at
                return earlier
        return None

    def _most_shared(self, turn: Turn, ids: list[str], recent: list[Turn]) -> list[tuple[Turn, list[str]]]:
        """Return the earlier turns that share segments with this one, each with its ids, the likeliest first."""
        for known in self._unindexed:
            for segment in known.prompt.tail(_TAIL) if known.is_whole else ():
                self._by_segment[known.call.hash_version, segment] = known
        self._unindexed.clear()
        candidates, version = {one: None for one in recent[:2] if one.is_whole}, turn.call.hash_version
        for segment in reversed(ids):
            if (earlier := self._by_segment.get((version, segment))) and earlier.cached_at <= turn.call.start_ns:
                candidates[earlier] = None
                if len(candidates) >= _CANDIDATES:
                    break
        present, theirs = set(ids), {old: self._listed.get(old) or old.prompt.ids for old in candidates}
        self._listed = theirs | {turn: ids}
        ranks = {
            earlier: (shared, turn.prompt.extends(earlier.prompt), earlier.call.start_ns)
            for earlier, old in theirs.items()
            if (shared := len(present.intersection(old)))
        }
        return [(earlier, theirs[earlier]) for earlier in sorted(ranks, key=ranks.__getitem__, reverse=True)]


def _conversations(chats: Sequence[Turn]) -> dict[Invocation, bool]:
    """Say whether each agent converses: it uses tools, or its prompt keeps growing. A batch job does neither."""
    by_agent = grouped(chats, attrgetter("invocation"))
    return {agent: any(turn.asked_for_tools for turn in own) or _keeps_growing(own) for agent, own in by_agent.items()}


def _keeps_growing(turns: list[Turn]) -> bool:
    grew = [(a.call.input_tokens or 0) <= (b.call.input_tokens or 0) for a, b in pairwise(turns)]
    return sum(grew) >= 0.75 * len(grew)


def _is_comparable(earlier: Turn, turn: Turn) -> bool:
    return earlier.call.hash_version == turn.call.hash_version and earlier.cached_at <= turn.call.start_ns


def _is_next(earlier: Turn, turn: Turn) -> bool:
    old, new = earlier.prompt, turn.prompt
    return earlier.is_whole and new.replies - old.replies <= 1 and new.extends(old) and _is_comparable(earlier, turn)


def _answers(call: Span, earlier: Span) -> bool:
    """Say whether the call carries the result of a tool that the earlier one asked for."""
    return any(result.id == tool.id != "" for result in call.delivered_results for tool in earlier.requested_tools)


def _first_difference(old: Sequence[str], new: Sequence[str]) -> int:
    return next(index for index, (a, b) in enumerate(zip_longest(old, new)) if a != b)


def _is_edit(old: list[str], new: list[str], index: int, retried: bool) -> bool:
    """Tell an edited conversation from another one that starts alike, or that is about the same document."""
    kept = set(old[index:]).intersection(new[index:])
    if retried:
        return bool(kept) or any(segment[0] in (TOOLS, SYSTEM) for segment in new[:index])
    if not kept:
        return False
    if old[-1] in kept and ASSISTANT in (s[0] for s in new[new.index(old[-1], index) + 1 :]):
        return True  # it goes on from where the earlier prompt ended
    if len(new) == len(old) and old[-1] not in kept:
        return False  # the same examples before another question
    return any(segment[0] in (ASSISTANT, RESULT) for segment in kept)


def _edits(earlier: Turn, turn: Turn) -> Iterator[Edit]:
    old, new = earlier.prompt, turn.prompt
    if not (old and new and earlier.call.hash_version == turn.call.hash_version):
        return
    for role in (TOOLS, SYSTEM):
        before, after = ([segment for segment in prompt.head if segment[0] == role] for prompt in (old, new))
        # A provider that holds the history keeps a system message but not `instructions`. Only the size tells which.
        if role == SYSTEM and turn.held and not after and not 0 < turn.size < size_before(turn):
            continue
        if role == TOOLS and turn.held and not (turn.call.tools_known and earlier.call.tools_known):
            continue  # A thread keeps its tools.
        if before != after:
            first = _first_difference(before, after)
            position = old.head.index(before[first]) if first < len(before) else len(old.head) * (role == SYSTEM)
            yield _edit(role, position, before[first:], after[first:])
    if turn.compared:
        before, after = old.ids[len(old.head) :], new.ids[len(new.head) :]
        if before[: len(after)] != after[: len(before)]:
            first = _first_difference(before, after)
            yield _edit("", len(old.head) + first, before[first:], after[first:])


def _edit(role: str, position: int, old: list[str], new: list[str]) -> Edit:
    added, removed = bool(new) and new[0] not in old, bool(old) and old[0] not in new
    if added != removed:
        return Edit(role, position, "" if added else old[0], new[0] if added else "")
    return Edit(role, position, old[0] if old else "", new[0] if new else "")


def _is_compacted(turn: Turn) -> bool:
    """A turn was compacted if its sender says so, its prompt halved, or an edit took out most of the replies."""
    if turn.call.compacted or turn.call.cache_miss_reason == "context_compacted":
        return True
    if turn.earlier is None:
        return False
    # Behind a long system prompt, a summary can replace the history and hardly shorten the whole.
    summarised = turn.edited_at is not None and 2 * turn.prompt.replies + 1 < turn.earlier.prompt.replies
    return summarised or 0 < turn.size < size_before(turn) / 2


def _starts_from_summary(before: Turn, turn: Turn) -> bool:
    """Whether a prompt of under half the size starts afresh from its agent's last reply, which was then a summary."""
    if 2 * turn.size >= before.size:
        return False
    last, this = read_exchange(before.call.fingerprint), read_exchange(turn.call.fingerprint)
    if not (last and last.said and last.heard and last.heard.has_answer and this and this.heard):
        return False
    ends_with_it = bool(last.said.ending) and this.heard.ending == last.said.ending
    return (ends_with_it or last.said.last_line in split_hashes(this.heard.last_lines)) and not this.heard.has_answer


def size_before(turn: Turn) -> int:
    """Return the size of the conversation's last prompt. Usage that sums several passes of a server gives none."""
    for _ in range(_LONGEST_WALK):
        if (earlier := turn.earlier) is None:
            break
        is_summed = earlier.call.passes > 1 or Event.HOSTED_TOOL in turn.call.preceded_by
        if (size := earlier.size) and (earlier.call.context_tokens or not is_summed):
            return size
        turn = earlier
    return 0
