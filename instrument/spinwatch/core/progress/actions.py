"""What the model wrote, in a form that tells a rewording from a request about something else."""

import re
import string
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any

from msgspec.structs import replace
from xxhash import xxh32_intdigest

from spinwatch.core.json_text import as_text, parsed
from spinwatch.core.progress.patterns import only, regex
from spinwatch.core.progress.records import CONTENT_CHARS, Action
from spinwatch.core.segments import digest

_MAX_HASHED_CHARS = 1_000_000  # past this, a text is known by its length and both ends
_MAX_PARSED_CHARS = 65_536
_MAX_SEARCHED_CHARS = 16_000
_MAX_VALUES = 32
_WORDED_CHARS, _ASKED_CHARS = 2_000, 600  # how much of a reply, and of a request, its words are taken from
_SAMPLED_WORDS = 32
_FEW_WORDS = 40  # longer texts share many words by chance, and are compared by phrases of three
_REWORDED_SHARE, _SHARE_WITH_SAME_VALUES = 0.5, 0.33

_QUERY = regex(r"""["'](?:q|query|search\w*|keywords?|question)["']:""")
_FENCED = regex(r"```[^\n`]*\n(.*?)```|<(code|execute\w*|command)>(.*?)</\2>", re.DOTALL)
_ACTION_LINE = regex(r"^Action(?: \d+)?:|(?<=\n)\w{1,20}(?: \d+)? ?[:\uff1a](?= ?\w+[\[(].*[\])]\Z)", re.MULTILINE)
_TAG = regex(r"<\w")
_CLOSING_TAG = regex(r"</[\w:-]+>\Z")
_FEW_PLAIN_WORDS = regex(r"(?:[^\W\d]|[ ,.!。]){1,48}")
_EXPLAINS = regex(r"thought|think|reason|rationale|analysis|plan", re.IGNORECASE)
_EXPLANATION = regex(rf"\A<((?:{_EXPLAINS.pattern})\w*)>.*?</\1>", re.DOTALL)
_VALUE = regex(
    r"""(?:[^\w"'./-]++|[a-z]++(?![\w./-]))*"""  # Plain words and what lies between them are passed over in one go.
    r"""(?:(?<!\w)("[^"\n]{1,80}"|'[^'\n]{1,80}'|[\w.-]{0,80}+/[\w./-]++|\w{1,40}+\.[a-z]{1,4}\b(?! ?[(=,])"""
    r"|\d[\w.]*(?<!\.)|[a-zA-Z]{1,20}+[-_]?\d\d+|(?<=[a-z] )[A-Z][a-z]+|^[A-Z][a-z]+(?= [A-Z][a-z]))|\w+|.|\Z)"
)
_WORD = regex(r"[\u3040-\u9fff\u0e00-\u0e7f]|\w[\w.]*(?<!\.)")  # some scripts have no spaces
_ASCII_WORD = only(string.ascii_letters + string.digits + "_.")


def whole(text: str) -> str:
    if len(text) > _MAX_HASHED_CHARS:
        text = f"{len(text)}{text[: _MAX_HASHED_CHARS // 2]}{text[-_MAX_HASHED_CHARS // 2 :]}"
    return digest(text.encode(errors="replace"))


def smallest(hashes: Iterable[int], count: int) -> list[int]:
    return sorted(set(hashes), key=float)[:count]  # Floats are compared much faster than integers of 32 bits.


def of_arguments(arguments: str) -> tuple[Action, list[str]]:
    """Return the action, and the values of the arguments."""
    if not arguments:
        return Action(), []
    structure = parsed(arguments) if len(arguments) <= _MAX_PARSED_CHARS else None
    values = [arguments] if structure is None else _leaves(structure)
    phrases = [value for value in values if " " in value or "\n" in value or not value.isascii()]
    names = [value for value in values if value not in phrases]
    is_query = bool(_QUERY.search(arguments, 0, 240))
    action = _action(arguments, "\n".join(phrases)[:_ASKED_CHARS], names, is_query=is_query)
    texts = [value for value in values if not value.isdigit()] if len(arguments) < CONTENT_CHARS else []
    if 0 < len(texts) < len(values):
        action = replace(action, unnumbered=whole("\0".join(texts))[:8])
    return action, values


def of_reply(text: str, answer: str = "") -> tuple[Action, list[str]]:
    """An agent that acts through text explains each action anew, so its last code or command stands for the reply.

    Not so in a long text whose `answer` is a few plain words, such as "go on": nobody ran that code.
    """
    blocks = _commands(text.strip()) if len(text) <= _MAX_SEARCHED_CHARS else []
    if len(text) - sum(map(len, blocks)) >= 2 * CONTENT_CHARS and _FEW_PLAIN_WORDS.fullmatch(answer.strip()):
        blocks = []
    acted = (blocks or [text])[-1].strip()
    return _action(acted, acted, [], is_command=bool(blocks)), blocks[:_MAX_VALUES] or [acted]


def of_task(message: str) -> Action:
    """A task is only compared with requests by its words, so its values are left out."""
    return Action(whole(message), len(message), "", *_sampled(message[:_ASKED_CHARS]))


def _commands(reply: str) -> list[str]:
    """Find blocks of code, an action's line, the elements that end the reply, or its JSON without the reasons."""
    if found := _FENCED.findall(reply):
        return [_without_reasons(fenced or tagged) for fenced, _, tagged in found]
    if line := _ACTION_LINE.search(reply):
        return [reply[line.end() :]]
    if _CLOSING_TAG.search(reply[-80:]):
        rest = _EXPLANATION.sub(" ", reply)
        return [rest[tag.start() :]] if (tag := _TAG.search(rest)) and tag.start() else []
    return [] if (rest := _without_reasons(reply)) is reply else [rest]


def _without_reasons(text: str) -> str:
    if not (text.startswith("{") and isinstance(members := parsed(text), dict)):
        return text
    kept = {key: value for key, value in members.items() if not _EXPLAINS.match(key)}
    return as_text(kept) if 0 < len(kept) < len(members) else text


def likeness(action: Action, earlier: Action) -> float:
    """Return the share of its words and phrases that the earlier one had."""
    try:
        own, known = bytes.fromhex(action.words), bytes.fromhex(earlier.words)
    except ValueError:  # Any sender can write a fingerprint.
        return 0.0
    return (len(own) - len(own.translate(None, known))) / (len(own) or 1)


def rewords(action: Action, earlier: Action) -> bool:
    """An action with other values, or with the same frame around other words, is about another item."""
    if action.values != earlier.values:
        return False
    share = likeness(action, earlier)
    if action.word_count == earlier.word_count <= _FEW_WORDS and share < 1:
        return False
    needed = _SHARE_WITH_SAME_VALUES if action.values and action.word_count > 12 else _REWORDED_SHARE
    return share >= needed or (action.is_query and share > 0.1 and action.word_count <= 12)


def _leaves(structure: Any) -> list[str]:
    leaves, pending = list[str](), [structure]
    while pending and len(leaves) < _MAX_VALUES:
        value = pending.pop()
        if isinstance(value, (dict, list)):
            pending += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            leaves.append(str(value))
    return leaves


def _action(text: str, prose: str, names: list[str], *, is_query: bool = False, is_command: bool = False) -> Action:
    found, word_count, words = _read(prose[:_WORDED_CHARS])
    values = whole("\0".join(sorted(found.union(names))))[:8] if found or names else ""
    return Action(whole(text), len(text), values, word_count, words, is_query, is_command)


@lru_cache(maxsize=32)  # A reply is read when it comes, and again as a part of the next prompt.
def _read(prose: str) -> tuple[frozenset[str], int, str]:
    return frozenset(map(str.strip, filter(None, _VALUE.findall(prose)), repeat("\"'"))), *_sampled(prose)


def _sampled(prose: str) -> tuple[int, str]:
    """Return the number of words, and a sample of the words and phrases."""
    if (prose := prose.lower()).isascii():  # This gives the same as the pattern, five times faster.
        words = list(filter(None, map(bytes.strip, prose.encode().translate(_ASCII_WORD).split(), repeat(b"."))))
    else:
        words = list(map(str.encode, _WORD.findall(prose)))
    if len(words) <= _FEW_WORDS:
        features = [*words, *map(b" ".join, pairwise(words))]
    else:
        features = list(map(b" ".join, zip(words, words[1:], words[2:], strict=False)))
    sample = smallest(map(xxh32_intdigest, features), _SAMPLED_WORDS)
    return len(words), bytes(sorted({value & 0xFF for value in sample})).hex()
