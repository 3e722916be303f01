"""The few things that structure cannot tell: how programs say that they failed, passed, found nothing or are busy.

These are the words of runtimes, protocols and libraries, which stay the same in whatever language an agent works.
"""

import string
from collections.abc import Iterable

from spinwatch.core.progress.patterns import AnyOf, only, regex, word

_OPENING_CHARS, _CLOSING_CHARS = 240, 600
DIGITS = b"0123456789"
_FEW_LINES = 5
_MESSAGE_CHARS = 160  # the rest of a longer line is a dump of values
_STATUS_CHARS = 160  # what a harness says of a command that printed nothing

# A word within a path or a name is not one of these.
_ERROR = regex(
    r"(?<![\w/.-])(?:[a-z]+error(?=:)|errors?|exception|traceback|fatal|fail(?:ed|ure)|invalid|denied|refused|rejected"
    r"|forbidden|unauthorized|unavailable|timed out|retry|try again|too many|rate limit|no such|no module|not found"
    r"|cannot|unable to|could(?: not|n't)|(?:does|did)(?: not|n't) (?:exist|apply|match)|not executed"
    r"|(?:ok|success)\W{1,4}false|(?:http|status|status_?code)\W{1,4}[45]\d\d)(?![\w/-]|\.\w)",
)
# Every match of that slow pattern holds "error:" or one of these words.
_ERROR_WORDS = frozenset(
    b"""error errors exception traceback fatal failed failure invalid denied refused rejected forbidden unauthorized
    unavailable timed retry again many rate such module found cannot unable could couldn does doesn did didn
    executed false http status statuscode""".split()
)
_LETTERS = only(string.ascii_lowercase)
_NO_ERROR = regex(
    r"\b(?:no|0|zero|without) (?:\w+ )?(?:errors?|failures?|failed)\b|\bif you [^.,\n]*"
    r"|(?:errors?|failed|failures?|retry)\W{1,4}(?:null|none|false|0\b|\[\]|\"\")"
)
_FAILED_TESTS = AnyOf(
    word("FAIL") + r"(?:ED|URES?)?\b(?!\W{1,3}0)",
    r"[1-9](?<!\w.)\d* (?:tests? )?(?:failed|failing|failures?|errors?)\b",
    r"ail(?:(?<=\n# fail) [1-9]|(?<=\b[Ff]ail)(?:ed|ures)[\"']?[:=] *[1-9])",
    r"est(?<=[Tt]est)s? [Ff]ailed",
    word("error") + r"(?:\[\w+\]| TS\d+): ",
)
_RAISED = regex(r"(?:^|\n|: |E  +)[\w.]*(?:[Ee]rror|Exception): \S")
_UNEXPECTED = regex(r"xpected(?<=[Ee]xpected)\b[^\n]{1,80}\s(?:got|but was)\b")
_EXIT_CODE = regex(r"(?:xit|eturn|xited with)[ _]?(?:[Cc]ode|status)\W{1,3}(\d+)")
_NAMES_FAILURE = regex(
    rb"rror(?![\w/-]|\.\w)|ERROR|FAIL|ail(?:ed|ure|ing)|xception\b|panic|(?<!\w)[Ee]xpected|[Rr]eceived|ctual:|ssert"
    rb"|^E |not ok|denied|refused|not found|No such|No module|timed out|not resolve|unreachable|Forbidden"
    + "|^(?:●|✕|✘|✗|✖)".encode()
)
# Quoted source, stack frames, tests that pass, and what is said of every failure
_SAYS_LITTLE = regex(
    r"^>? ?[0-9]+ ?\||^at |^(?:✓|✔|○|ok )|(?i:\.\.\. ?ok)|PASSED|exit (?:code|status)|Traceback|reported failure"
    r"|^expect\(received\)|^\W*(?:ERRORS|FAILURES)\W*$|ELIFECYCLE".encode()
)
_OBSTACLE = regex(
    rb"No module named \S+|Cannot find (?:module|package) \S+|\S+: command not found|timed out|Permission denied"
    rb"|Connection refused|Could not resolve host|Network is unreachable|403 Forbidden"
)
_MESSAGE = regex(rb"(?:rror|xception)(?:\[\w+\]| TS\d+)?: \S+ \S+ \S")
_STATES_VALUES = regex(rb"ssert|xpected|eceived|ctual|\bgot\b|[0-9] (?:tests? )?(?:failed|failing|error)")
_PLACE = regex(rb"(?<=line )[0-9]+|:[0-9]+(?::[0-9]+)?(?=[:)\s]|$)|\([0-9]+,[0-9]+\)")
_PLACE_OR_ID, _NUMBER = regex(_PLACE.pattern + rb"|[0-9]{3,}"), regex(rb"[0-9]+")
_PASSED = AnyOf(
    "pass",
    "succe",
    "clean",
    *[word(each) + r"\b" for each in ("ok", "done", "saved", "sent")],
    word("no ") + r"(?:\w+ )?(?:error|issue|problem|vulnerab|output)",
)
_ROUTINE = regex(r"build|lint|tsc\b|check|fmt|format|compile|vet\b|git |ls\b(?<!\wls)")
_NOTHING = AnyOf(
    word("no ") + r"(?:\w+ )?(?:result|match|document|hit|item|record|entr|data|row|such)",
    r"not(?:hing| found| exist)",
    r"\[\]",
)
_BUSY_WORDS = "running", "pending", "queued", "in.progress", "processing", "waiting", "not ready", "no new output"
_BUSY = AnyOf(*[rf"{word(each)}(?<!of {each})\b" for each in _BUSY_WORDS])
_WAITS = AnyOf(word("sleep") + r"\b", word("wait") + r"\b")
_NO_COMMAND = regex(r"echo [^|>;&$`\n]*|true|:")

# By a phrase that the validator puts in its message
VALIDATION = "validation"
INSTRUCTOR = "instructor"  # No adapter records its retries as guards, so the brakes count its messages.
_VALIDATORS = {
    "Previous attempt failed validation": "CrewAI",
    "Recall the function ": INSTRUCTOR,
    "Correct your JSON ": INSTRUCTOR,
    "Fix the errors and try again.": "Pydantic AI",
    "<pyai:validation_errors>": "Pydantic AI",
    "<pyai:retry_feedback>": "Pydantic AI",
    "Invalid JSON input for tool": VALIDATION,  # the OpenAI Agents SDK
    "Invalid arguments for tool": VALIDATION,  # MCP servers
    "Invalid input for tool": VALIDATION,  # Vercel's AI SDK
    "Error invoking tool '": VALIDATION,  # LangChain
    "Stop hook feedback:": "Stop",
    "<hook_prompt": "Stop",
}
_AFTER_A_PREAMBLE = ("CrewAI", "Stop")
_VALIDATION = regex(
    r"[\w :.,'\"<>#{\[-]{0,100}?(?:\d validation errors?(?::| for )|validation ?(?:errors?|failed|feedback)(?: found)?:"
    r"|(?:failed|not pass) (?:\w+ )?validation[:.]|(?:not|n't) (?:match|conform to) the (?:\w+ )?schema"
    r"|your (?:response|output|answer) (?:was|is) (?:not |in)valid)"
)
_SCHEMA_ERROR = regex(r"\d validation error|ValidationError|ZodError|Failed validating|\"invalid_type\"")
_NOT_PARSED = regex(
    r"(?i)[\w :,\[\]]{0,60}?(?:(?:in|not |n't )valid json"
    r"|(?:failed to|unable to|not|n't) parse (?:your |llm |the (?:model|llm)\W))"
)


def opens_with_error(result: str) -> bool:
    opening = result[:_OPENING_CHARS].lower()
    words = opening.encode(errors="replace").translate(_LETTERS).split()
    if _ERROR_WORDS.isdisjoint(words) and "error:" not in opening:
        return False
    return bool(_ERROR.search(opening) and _ERROR.search(_NO_ERROR.sub("", opening)))


def reports_failure(result: str, *, by_status: bool) -> bool | None:
    """Return None if the result does not say. Only its ends count, since the middle may be source code or a log."""
    ends = _ends(result)
    code = found[1] if ("xit" in ends or "eturn" in ends) and (found := _EXIT_CODE.search(ends)) else ""
    if code == "1" and len(result) <= _STATUS_CHARS:  # With no message, that is how grep, diff and test say "no".
        said = _NO_ERROR.sub("", result).encode(errors="replace")
        return opens_with_error(result) or bool(_NAMES_FAILURE.search(said))
    # A pipe may hide a test run's status, but an error beside a status of 0 was only a warning.
    if by_status or code not in ("", "0") or _has_failed_tests(ends):
        return True
    if code:
        return False
    is_raised = ("rror: " in ends or "xception: " in ends) and _RAISED.search(ends)
    return True if is_raised or _UNEXPECTED.search(ends) else None


def names_tests(failure: str) -> bool:
    return _has_failed_tests(_ends(failure))


def _has_failed_tests(ends: str) -> bool:
    """Every pattern holds one of these words, which are found four times faster."""
    return ("ail" in ends or "FAIL" in ends or "error" in ends) and _FAILED_TESTS.is_in(ends)


def named_failures(lines: list[bytes]) -> set[bytes]:
    return {line for line in filter(_NAMES_FAILURE.search, lines) if not _SAYS_LITTLE.search(line)}


def obstacles(named: set[bytes]) -> set[bytes]:
    """Find a missing module, a timeout or a refusal, unless it is one failure of many."""
    return set(_OBSTACLE.findall(b"\n".join(named))) if len(named) <= _FEW_LINES else set()


def without_counts(lines: Iterable[bytes], *, is_brief: bool) -> set[bytes]:
    """Take line numbers, ids and counters out of a failure's lines, and leave the values that were compared."""
    numbers = _NUMBER if is_brief else _PLACE_OR_ID
    return {(_PLACE if _STATES_VALUES.search(line) else numbers).sub(b"", line)[:_MESSAGE_CHARS] for line in lines}


def without_repeat_warning(result: str) -> str:
    """CrewAI adds one to a result that keeps coming back, which would make it look new."""
    rest, _, warning = result.rpartition("\n\nYou have called '")
    return rest if rest and "with the same arguments" in warning[:_OPENING_CHARS] else result


def most_telling(lines: list[str]) -> str:
    named = [line for text in lines if _NAMES_FAILURE.search(line := text.strip().encode(errors="replace"))]
    named = [line for line in named if not _SAYS_LITTLE.search(line)]
    best = (line for sign in (_OBSTACLE, _MESSAGE) for line in named if sign.search(line))
    return next(best, named[0] if named else b"").decode() or next(filter(str.strip, lines), "")


def says_passed(result: str, arguments: list[str]) -> bool:
    """Tell whether the result says that all is well, as a build or a linter does by saying nothing else."""
    is_silent = not (last := result[-40:].strip(" \n\"'<>/:}]")) or last.lower().endswith("output")
    if is_silent or _ROUTINE.search(" ".join(arguments[:2]), 0, _OPENING_CHARS):
        return True
    return _PASSED.is_in(_ends(result).lower())


def does_nothing(arguments: list[str]) -> bool:
    return bool(arguments and _NO_COMMAND.fullmatch(arguments[0].strip()))


def says_nothing_found(result: str) -> bool:
    return len(result) <= _OPENING_CHARS and _NOTHING.is_in(result.lower())


def says_busy(result: str, arguments: list[str]) -> bool:
    """Tell whether the result says that a job is not done yet, or the request was to wait."""
    if len(result) <= _CLOSING_CHARS and _BUSY.is_in(result.lower()):
        return True
    return _WAITS.is_in(" ".join([value[:_OPENING_CHARS] for value in arguments]).lower())


def _ends(result: str) -> str:
    if len(result) > _OPENING_CHARS + _CLOSING_CHARS:
        return f"{result[:_OPENING_CHARS]} {result[-_CLOSING_CHARS:]}"
    return result


def validator(message: str, *, within_task: bool = False) -> str:
    """Name who sent this request to try again. One that is `within_task` follows the task said again, or a preamble."""
    opening = message[:_OPENING_CHARS]
    ends = f"{opening}\0{message[-60:]}"
    for phrase, name in _VALIDATORS.items():
        if phrase in ends or (within_task and name in _AFTER_A_PREAMBLE and phrase in message):
            return name
    if within_task or "Traceback" in opening:
        return ""  # a program under test, whose own validation failed
    opening = opening.lower()
    return VALIDATION if ("valid" in opening or "schema" in opening) and _VALIDATION.match(opening) else ""


def parser(reply: str, message: str) -> str:
    """Name a validator if the message says that the reply could not be parsed, or that its JSON broke a schema."""
    breaks_schema = is_json(reply) and _SCHEMA_ERROR.search(message, 0, _CLOSING_CHARS) and "Traceback" not in message
    return VALIDATION if breaks_schema or _NOT_PARSED.match(message) else ""


def is_json(text: str) -> bool:
    return text[:_OPENING_CHARS].lstrip("` \njson").startswith(("{", "[{"))
