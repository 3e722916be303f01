"""Says what each turn's prompt carried, and how many of the tokens that its call reported went to each part."""

from spinwatch.core.usage import ADVISOR
from spinwatch_queries.span import Said, Span
from spinwatch_queries.turns.parts import Context, Item
from spinwatch_queries.turns.sizes import from_growth
from spinwatch_queries.turns.sizes.from_outlines import Outlined
from spinwatch_queries.turns.turn import Turn


class Sizer:
    def __init__(self) -> None:
        self.outlined = Outlined()
        self._latest: dict[str, Context] = {}  # by agent
        self._instructions: dict[str, list[Span]] = {}  # by agent: the system prompts that a transcript holds

    def extend(self, spans: list[Span], turns: list[Turn]) -> None:
        """Size the run's next turns, which must be linked by now."""
        for span in spans:
            if span.kind == "other" and span.name in (Said.SYSTEM, Said.DEVELOPER):
                self._instructions.setdefault(span.agent, []).append(span)
        for turn in turns:
            call, size = turn.call, turn.size
            if size and call.operation in ("embeddings", ADVISOR):
                shown = self._latest.get(call.agent) if call.operation == ADVISOR else None  # It reads the history.
                turn.parts = shown or Context.of([Item("unexplained", "", size, turn.number)], [size])
            elif size:
                turn.parts = self._latest[call.agent] = self._parts(turn)

    def _parts(self, turn: Turn) -> Context:
        call, earlier = turn.call, turn.earlier
        sized = earlier
        while sized and sized.number and not sized.parts:
            sized = sized.earlier
        if turn.prompt.length and self.outlined.covers(turn):
            return self.outlined.parts(turn, sized)
        if earlier and sized and sized.parts:
            return from_growth.grown(sized.parts, earlier, turn)
        known = self._instructions.get(call.agent, ()) if call.agent not in self._latest else ()
        return from_growth.first(turn, sum(span.result_chars or 0 for span in known if span.end_ns <= call.start_ns))
