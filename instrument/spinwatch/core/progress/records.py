"""What a fingerprint holds. It is a JSON array that starts with its version."""

from typing import Annotated

import msgspec

VERSION = 3  # raise it with any change that gives the same text other hashes
HASH_CHARS = 6  # of a line
SAMPLED_LINES = 48
BRIEF_CHARS = 240  # up to here a result is a value or a receipt, which different requests may well share
CONTENT_CHARS = 200  # from here an action holds content rather than a query


class Action(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What the model wrote: a tool's arguments, the code or command in a reply, or else the whole reply."""

    digest: str = ""
    chars: int = 0
    values: str = ""  # a digest of its numbers, names, paths and quoted strings; empty with none
    word_count: int = 0
    words: str = ""  # a sample of its words and phrases, one byte of hash each, which is too little to read them from
    is_query: bool = False  # an argument is named as one
    is_command: bool = False  # it is a block of code or an action within a reply
    unnumbered: str = ""  # a digest of its other arguments, if some are bare numbers, such as a page


class Step(msgspec.Struct, array_like=True, tag=VERSION, gc=False):
    """An action and what came back, without what changes by itself or only echoes the action."""

    action: Action
    result: int  # the sum of its lines' hashes, so that their order does not count and a line can be taken out
    chars: int
    shape: int = 0  # a hash of the result without its digits
    lines: str = ""  # the smallest hashes of its lines
    numbered: list[tuple[int, int]] = []  # the shape and the hash of each line at either end that holds a digit
    failures: str = ""  # if it failed, by its status or its words: the hashes of the lines that say how
    opens_with_error: bool = False
    names_obstacle: bool = False  # such as a missing module, which any command may meet
    names_tests: bool = False  # that failed, or a compiler's errors
    quotes_action: bool = False
    says_passed: bool = False
    says_nothing_found: bool = False
    says_busy: bool = False
    does_nothing: bool = False
    guard: str = ""  # it is a known validator's request to try again


class Said(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A reply that asked for no tool."""

    action: Action
    chars: int
    line_count: Annotated[int, msgspec.Meta(ge=0)]
    first_line: str
    ending: str  # a hash of its last characters, by which it is known when another agent hears it
    last_line: str = ""  # hashed as a prompt's `last_lines` are


class Heard(msgspec.Struct, array_like=True, gc=False):
    """How a prompt ends."""

    depth: int  # its number of messages
    has_answer: bool = False  # it holds an earlier reply, which is then the step's action
    has_results: bool = False  # of tools; there is no step if their own spans tell of them
    step: Step | None = None
    ending: str = ""  # of its last text; empty if nothing was said after the model's own reply
    last_lines: str = ""  # their hashes in order, where it holds no earlier reply
    prefilled: bool = False  # it ends with a message of the model's
    continues_stored: bool = False  # the provider holds the history
    note: int = 0  # a hash of a message that came with the results


class Exchange(msgspec.Struct, array_like=True, tag=VERSION, gc=False):
    """A model call."""

    heard: Heard | None
    said: Said | None = None


_encode = msgspec.json.Encoder().encode
_STEP, _EXCHANGE = msgspec.json.Decoder(Step), msgspec.json.Decoder(Exchange)


def write(record: Step | Exchange) -> str:
    return _encode(record).decode()


def is_current(fingerprint: str) -> bool:
    return fingerprint.startswith(f"[{VERSION},")


def read_step(fingerprint: str) -> Step | None:
    """Return None for a version that is not known here."""
    try:
        return _STEP.decode(fingerprint) if fingerprint else None
    except ValueError:
        return None


def read_exchange(fingerprint: str) -> Exchange | None:
    try:
        return _EXCHANGE.decode(fingerprint) if fingerprint else None
    except ValueError:
        return None


def split_hashes(lines: str) -> list[str]:
    return [lines[start : start + HASH_CHARS] for start in range(0, len(lines), HASH_CHARS)]
