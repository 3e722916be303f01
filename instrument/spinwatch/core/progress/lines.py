"""Reduce a result to lines, without what changes by itself or only echoes the request."""

import string
from itertools import repeat

from spinwatch.core.progress.patterns import AnyOf, regex

_OPENING_CHARS = 240
_QUOTED_CHARS = 40  # from here an echo is a quotation
_QUOTED_LINE_CHARS = 8

_COLOUR = regex(r"\x1b\[[0-9;?]*[A-Za-z]")
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\'": "'", '\\"': '"', "\\x1b": "\x1b", "\\u001b": "\x1b"}
_ESCAPE = regex(r"""(\\(?:[nt'"]|x1b|u001b))""")
# Each branch starts at a digit, which lets the engine skip other text quickly.
_VOLATILE = regex(
    r"[0-9](?![0-9]{0,8}+[^-:. 0-9A-Za-z])(?:"  # a plain number stays
    r"[0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9:.,]{5,}(?:Z|[+-][0-9:]{4,5})?"  # a date with its time
    r"|[0-9]?:[0-9]{2}:[0-9]{2}[0-9.]*"  # a clock
    r"|[0-9a-fA-F]{0,7}+(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"  # a UUID
    r"|[0-9.]{0,24}+ ?(?:m?s|secs?|seconds?)\b"  # a duration
    r"|(?<=[A-Za-z].)[0-9A-Za-z]{7,}+|(?=[0-9]{0,9}+[A-Za-z])[0-9A-Za-z]{7,}+|[0-9]{9}(?<![.][0-9]{10})[0-9]*+"  # an id
    r")(?! (?:bytes|left|remaining))"  # but not how far a job has come
)
_LABELS = "request_?[iI]d", "attempt", "elapsed", "duration", "latency", "took", "score"
_LABEL = AnyOf("ID: ", *_LABELS)
_LABELLED = regex(rf"ID: \w+|(?:{'|'.join(_LABELS)})\w*\W{{1,4}}[a-z_-]*[0-9][\w.-]*")
_GUTTER = regex(r"\n[ \t\[]*+[0-9]++(?:[-:\t→]|[.)\]] )")
_GREPPED = regex(r"\n[\w./-]++:(?=[0-9]++:)")  # a file's name before a line's number
_LINE_NUMBER = regex(r"^\s*[0-9]+ ?[:|\t→]")
_COUNTER = regex(
    r"(?i)\n\W{0,3}(?:step|turn|observation|thought|action)[ #]{1,2}\d+"
    r"(?: ?(?:/|of) ?\d+(?: \(\d+[a-z ]{1,40}\))?)?"  # as in "Turn 2 of 20 (18 more after this one)"
)
_ATTACHMENT = regex(r"\[\w+ [0-9a-f]{12}\]")  # as `messages` writes an image or a file
_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_BRACKETED = regex(r"""(?<=\w)[\[(]["']?([^\n()\[\]"']{3,100})""")
_EDGES = b" \t\r{},\"'+-"


def unescaped(text: str) -> str:
    """Output often arrives as a string within JSON, and in colour."""
    if "\\" in text:
        parts = _ESCAPE.split(text)
        parts[1::2] = map(_ESCAPES.__getitem__, parts[1::2])
        text = "".join(parts)
    return _COLOUR.sub("", text) if "\x1b" in text else text


def without_quotation(result: str, values: list[str]) -> str | None:
    """Return what is left of a result that quotes most of a long argument, or None if it quotes none."""
    rest = result
    for value in values:
        if len(value) < _QUOTED_CHARS:
            continue
        if (value := unescaped(value).strip()) in rest:
            rest = rest.replace(value, "")
        elif "\n" in value and len(rest) > _QUOTED_CHARS:
            own = {line.strip() for line in value.split("\n")}
            telling = sorted([line for line in own if len(line) >= _QUOTED_LINE_CHARS])
            probes = telling[:: len(telling) // 16 + 1]
            if probes and 2 * sum(map(rest.__contains__, probes)) >= len(probes):
                rest = "\n".join(
                    [line for line in rest.split("\n") if _LINE_NUMBER.sub("", line, 1).strip() not in own]
                )
    return None if rest is result else rest


def without_echo(result: str, values: list[str], *, is_query: bool, is_error: bool) -> str:
    """Take out a query that the result opens with, and from an error any argument."""
    opening = result[:_OPENING_CHARS]
    if is_error:  # It may repeat what is in the brackets of an action.
        values = [*values, *[part for value in values for part in _BRACKETED.findall(value[:200])[:1]]]
    for value in values:
        before, echo, after = opening.partition(value) if len(value) > 2 else ("", "", "")
        if echo and (is_error or is_query or (" " in value and after[:1] in "\"'`")):
            opening = before + after
    return opening + result[_OPENING_CHARS:]


def without_counters(message: str) -> str:
    """A harness numbers the messages that it writes."""
    return _COUNTER.sub("\n", "\n" + message)[1:]


def split(text: str) -> list[bytes]:
    """Cut into lines, the items of a JSON list or a paragraph's sentences, without line numbers, clocks and ids."""
    labelled = len(text) if len(text) <= 2 * _OPENING_CHARS or text[0] in "{[" else _OPENING_CHARS
    if _LABEL.is_in(text[:labelled]):
        text = _LABELLED.sub("", text[:labelled]) + text[labelled:]
    if text.startswith(("{", "[")):
        text = text.replace("},", "\n").replace("[{", "\n").replace("}]", "\n")
    elif "\n" not in text:
        text = f"{text} ".replace(". ", "\n")
    text = _ATTACHMENT.sub(lambda found: found[0].translate(_LETTERS), text)  # or its hash would pass for an id
    *parts, last = _VOLATILE.split(text)
    text = "".join(["\n", *map(str.rstrip, parts, repeat(string.ascii_letters)), last])
    text = _GUTTER.sub("\n", _GREPPED.sub("\n", text) if _GREPPED.search(text, 0, _OPENING_CHARS) else text)
    return list(filter(None, map(bytes.strip, text.encode(errors="replace").split(b"\n"), repeat(_EDGES))))
