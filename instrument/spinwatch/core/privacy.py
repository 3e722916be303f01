"""What may be recorded: content with its secrets masked and its length capped, or none at all."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

TEXT_LIMIT = 128_000  # characters of one message, argument list or result
NOTE_LIMIT = 2_000  # of a reason or an error message
MASK = "[masked]"

SHORTEST_KEY = 12  # a shorter one is a placeholder for a local server, such as "lm-studio"
_KNOWN_KEYS = 100

# All patterns read lower-case text, in linear time: a part is bounded, or else the match cannot fail after it.
# Text is often JSON within JSON, so a quote, a tab or a colour code may be escaped several times.
_QUOTE = r"""\\{0,7}["'`]"""
_COLOUR = r"(?:\x1b|\\{1,4}(?:u001b|x1b|033|e))\[[\d;]{0,20}m"
_GAP = rf"(?:[ \t]|\\{{1,4}}t|{_COLOUR}){{0,80}}+"
_BEFORE_A_KEY = r"\\[nrt]", r"[\d\[]m", "%..", r"\\u...."  # escapes that end in a letter or a digit

# Secrets known by their shape: the words that they start with, and what follows.
_KEYS = [
    ("sk- xai- glpat- xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- aiza", r"[\w-]{16,}"),
    ("sk_ gsk_ rk_live_ rk_test_ hf_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"(?:live_|test_)?[a-z\d]{16}\w*"),
    ("akia asia", r"[a-z\d]{16}\b"),
    ("eyj", r"(?:[\w-](?!eyj)){8,}+\.eyj[\w-]{8,}+\.?[\w-]*"),
]
_PRIVATE_KEY = r"[a-z ]{1,20}private key(?: block)?-----[\s\S]*?(?:-----end [a-z ]{1,40}-----|\Z)"

# Secrets known by their place in a request. The group is the secret.
_CREDENTIALS = [
    ("bearer", r" (?=[a-z]{0,20}[\d_-]|\w{20})([\w.~+/=-]{8,})"),
    ("authorization", r"""[\\"':=\[ ]{1,12}(?:basic|token|key|apikey) ([\w.~+/=-]{4,})"""),
    ("://", r"""[^\s:/"]{0,100}+:([^\s/"]{1,200})@"""),
    ("curl", rf"""\b(?:[^\n]|(?<=\\)\n){{0,500}}?\s(?:-u ?|--user[ =])(?:{_QUOTE})?[^\s:]{{0,100}}+:([^\s"'\\]+)"""),
    ("?key= &key=", r"([\w.~%+/-]{6,})"),
]

# Secrets known by their name, which is assigned to or is a command's option. The value follows the match.
_KINDS_OF_KEY = "api", "access", "account", "private", "signing", "encryption", "master", "subscription"
_NAMES = [
    ("password passwd passphrase db_pass smtp_pass secret", ""),
    ("token", "(?<!unexpected token)"),  # a parser's error
    ("key", "(?:" + "|".join(f"(?<={kind}key)|(?<={kind}[ _-]key)" for kind in _KINDS_OF_KEY) + ")(?: provided)?"),
]
_TYPE = r"(?::[ ]?[a-z&][\w.\[\] |]{0,30}(?==))?"
_ASSIGNED = rf"(?P<suffix>(?:[_-]?key|[_-][a-z\d]{{1,20}}){{0,3}}+)(?:{_QUOTE}\]?)?{_GAP}{_TYPE}(?:=>|:=|[:=](?![:=]))"
_OPTION = re.compile(rb"--[a-z-]*\Z")
_VALUE = re.compile(
    rf"{_GAP}(?:(?:[bru]|\[ ?)?(?P<quote>{_QUOTE})(?P<quoted>[^\n]{{0,500}}?)(?<!\\)(?P=quote)"
    rf"""|(?:{_QUOTE})?(?P<bare>[^\s\x1b"'`\\,;&()\[\]{{}}]++[(\[]?))""".encode()
)
# Code and settings often name a secret without holding it. These read the text in its own case.
_SECRET_SUFFIX = re.compile(
    r"(?i:(?:[_-]?key)?(?:[_-](?:base|value|\d+))?)"
    r"|(?!.*_(?:FILE|PATH|DIR|UR[LI]|ENDPOINT|NAME|ID|ENV|HEADER|TYPE|LIMIT|COUNT|LENGTH|TTL)\Z)[A-Z\d_]+"
)
_PLACEHOLDER = re.compile(r".{0,3}|\$(?:[A-Z_]+|\{\w+\}|\(.*)|<[a-z][a-z _:-]*>")
_CODE = re.compile(
    r"(?:self|this|os|process|settings|config|args|token)\.[\w.]+|[\w.]+\.\w*(?i:token|key|secret|password)"
    rf"|.{{0,5}}|string|number|boolean|undefined|--[a-z-]*(?:=.*)?|.*[(\[]|{_PLACEHOLDER.pattern}"
)


def _word_start(word: str) -> str:
    return "(?:" + "|".join([rf"(?<![a-z\d]{word})", *(f"(?<={before}{word})" for before in _BEFORE_A_KEY)]) + ")"


# Each rule starts with a literal word, which is found many times faster than a choice of words.
_RULES = {word: _word_start(word) + rest for words, rest in _KEYS for word in words.split()}
_RULES |= {word: rest for words, rest in [("-----begin", _PRIVATE_KEY), *_CREDENTIALS] for word in words.split()}
_RULES |= {word: f"{rest}(?:{_ASSIGNED}| )" for words, rest in _NAMES for word in words.split()}
WORDS = [word.encode() for word in _RULES]
# One search for a stem rules out all the words that hold it.
_STEMS = b"xox", b"k_", b"pass", b"key", b"_", b"-"
_BY_STEM: dict[bytes, list[bytes]] = {}
for _word in WORDS:
    _BY_STEM.setdefault(next(filter(_word.__contains__, _STEMS), _word), []).append(_word)


def each_word_in(text: bytes) -> Iterable[bytes]:
    # `find`, since `in` first tries to read the word as a number, and raises and drops an error each time.
    return [word for stem, words in _BY_STEM.items() if text.find(stem) >= 0 for word in words if text.find(word) >= 0]


words_in = each_word_in  # The collector puts a faster search here, which needs a library that the base install lacks.


@cache
def _pattern(word: bytes) -> re.Pattern[bytes]:
    """A rule is compiled on first use, to keep the import quick."""
    return re.compile(re.escape(word) + _RULES[word.decode()].encode())


def mask(text: str, keys: Iterable[str] = ()) -> str:
    """Replace the given keys, and keys, tokens and passwords of well-known shapes."""
    for key in keys:
        text = text.replace(key, MASK)
    lowered = text.encode("ascii", "replace").lower()  # one byte for each character, so that positions agree
    secrets: list[tuple[int, int]] = []
    for word in words_in(lowered):
        matches = (pattern := _pattern(word)).finditer(lowered)
        secrets += _values(text, matches) if pattern.groupindex else [each.span(pattern.groups) for each in matches]
    if not secrets:
        return text
    pieces: list[str] = []
    done = 0
    for start, end in sorted(secrets):
        if start >= done:
            pieces += text[done:start], MASK
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _values(text: str, names: Iterable[re.Match[bytes]]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that is assigned to one of these names."""
    done = 0
    for name in names:
        start, lowered = name.start(), name.string
        if name["suffix"] is None:
            is_secret = _OPTION.search(lowered, max(start - 40, 0), start) is not None
        else:
            is_secret = _SECRET_SUFFIX.fullmatch(text, *name.span("suffix")) is not None
        if is_secret and start >= done and (value := _VALUE.match(lowered, name.end())):
            group, no_secret = ("quoted", _PLACEHOLDER) if value["quote"] else ("bare", _CODE)
            done = value.end(group)
            if not no_secret.fullmatch(text, *value.span(group)):
                yield value.span(group)


def cap(text: str, limit: int) -> str:
    """Cut out the middle, since edits and errors gather at the ends, and say so in its place."""
    if len(text) <= limit:
        return text
    marker = f"\n[cut by spinwatch from {len(text):,} characters]\n"
    kept = max(limit - len(marker), 0) // 2
    return text[:kept] + marker + text[len(text) - kept :]


def encodable(text: str) -> str:
    """Replace lone surrogates, which no encoder accepts."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def scrub(text: str, limit: int = TEXT_LIMIT, keys: tuple[str, ...] = ()) -> str:
    """Make content fit to send."""
    # Masking comes before the cut, which could split a secret, but reads only what can survive it.
    reach = limit + 10_000
    if len(text) <= 2 * reach:
        return encodable(cap(mask(text, keys), limit))
    return encodable(cap(mask(text[:reach], keys) + text[reach:-reach] + mask(text[-reach:], keys), limit))


def fit(text: str, limit: int) -> str:
    """Shorten text that is masked later. What a cut leaves of a secret could no longer be recognised then."""
    return text if len(text) <= limit else scrub(text, limit)


class Privacy:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._keys: deque[str] = deque(maxlen=_KNOWN_KEYS)
        self._scrub_again = lru_cache(maxsize=16)(scrub)  # a tool's result is on its own span and in the next prompt

    @property
    def sends_content(self) -> bool:
        return self._environment.get("SPINWATCH_CONTENT", "").strip().lower() in ("", "true", "1", "yes", "on")

    def note_key(self, key: str) -> None:
        """Mask a key that the agent uses, whatever its shape: providers quote it in errors, which agents pass on."""
        if len(key) >= SHORTEST_KEY and key not in self._keys:
            self._keys.append(key)

    def scrub(self, text: str, limit: int = TEXT_LIMIT) -> str:
        return (self._scrub_again if len(text) <= TEXT_LIMIT else scrub)(text, limit, tuple(self._keys))

    def content(self, text: str, limit: int = TEXT_LIMIT) -> str | None:
        """Return the text as it may be sent, or None if content is off."""
        return self.scrub(text, limit) if self.sends_content else None
