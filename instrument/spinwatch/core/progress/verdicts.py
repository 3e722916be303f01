"""Why a step is or is not progress."""

from enum import Enum
from functools import cached_property

import msgspec


class Reason(Enum):
    """Each value is what the run page says. The second group are repeats."""

    NEW_RESULT = "New result"
    NEW_STATE = "Changed the task's state"
    NEW_FAILURE = "New failure"
    NEW_MESSAGE = "A new message"
    UNRECORDED = "Result not recorded"
    CHANGE = "Wrote something new"
    ANSWER = "Short answer to a new request"
    LOOK = "Another look, with a reason"

    SAME_CALL = "Same request, same result"
    KNOWN_RESULT = "Result already seen"
    SAME_ERROR = "Error already seen"
    SAME_FAILURE = "Same failure after a change"
    SAME_OUTPUT = "Same output after a change"
    SAME_EDIT = "Edit already made"
    REFUSED_EDIT = "Edit refused again"
    POLL = "Still waiting, with no news"
    IDLE = "Did nothing"
    HANDED_DOWN = "Handed its own task on"
    SAME_TALK = "Says again what was said"
    SMALL_TALK = "Closing remark after a closing remark"

    @cached_property
    def is_stale(self) -> bool:
        reasons = list(Reason)
        return reasons.index(self) >= reasons.index(Reason.SAME_CALL)


class Verdict(msgspec.Struct, eq=False):
    span_id: str  # of a tool step, or of a reply that was judged by the message that answered it
    turn: int  # of its own agent
    reason: Reason
    in_a_row: int = 0  # turns with nothing but repeats, up to this one
    returns: int = 0  # turns in which the same thing came back, whatever lay between
    follows: tuple["Verdict", ...] = ()  # the repeats that those two counts go on from

    @property
    def repeats(self) -> int:
        """`stall_steps` and `patience` are compared with this count."""
        return max(self.in_a_row, self.returns)
