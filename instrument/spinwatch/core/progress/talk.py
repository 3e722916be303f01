"""Judge agents that only talk, to each other or to nobody. Each hears something new, and the talk still goes round."""

from collections import deque

from spinwatch.core.progress.actions import likeness, rewords
from spinwatch.core.progress.records import Exchange, Said
from spinwatch.core.progress.verdicts import Reason

_RECENT = 6
_REMARK_CHARS = 160
_REMARK_SHARE = 0.25  # of the longest reply
_UNPROMPTED_CHARS = 300
_ALIKE, _ALIKE_WITH_OTHER_VALUES, _ALIKE_AFTER_ONE_OPENING = 0.5, 0.9, 0.25


class Talk:
    def __init__(self) -> None:
        self._recent: deque[Said] = deque(maxlen=_RECENT)
        self._longest = 0
        self._after_remark = False

    def reply(self, exchange: Exchange) -> Reason | None:
        """Return None unless the reply answers another agent, or silence, and adds nothing."""
        heard, said = exchange.heard, exchange.said
        after_remark, self._after_remark = self._after_remark, False
        if not (heard and said):
            self._recent.clear()
            return None
        reason = None
        silence = heard.has_answer and not (heard.ending or heard.has_results)
        if heard.prefilled and self._recent:  # Unless it ends with the last reply, the model completes a text.
            silence = heard.step is not None and heard.step.action == self._recent[-1].action
        if self._recent and (silence or any(heard.ending == earlier.ending for earlier in self._recent)):
            limit = _UNPROMPTED_CHARS if silence else min(_REMARK_CHARS, self._longest * _REMARK_SHARE)
            self._after_remark = said.chars <= limit and (not said.action.values or said.action.word_count > 12)
            if not heard.has_answer:  # In a pipeline every speaker is new, unless two take turns.
                if [_repeats(said, earlier) for earlier in list(self._recent)[-2:]] == [True, False]:
                    reason = Reason.SAME_TALK
            elif self._after_remark and after_remark:
                reason = Reason.SMALL_TALK
            elif any(_repeats(said, earlier) for earlier in self._recent):
                reason = Reason.SAME_TALK
        self._recent.append(said)
        self._longest = max(self._longest, said.chars)
        return reason


def _repeats(said: Said, earlier: Said) -> bool:
    if said.action.digest == earlier.action.digest:
        return True
    share = likeness(said.action, earlier.action)
    if said.line_count > 1 and said.first_line == earlier.first_line:
        return share >= _ALIKE_AFTER_ONE_OPENING
    return share >= _ALIKE_WITH_OTHER_VALUES or (share >= _ALIKE and rewords(said.action, earlier.action))
