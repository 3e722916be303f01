"""One call of a check: its span, shadow mode, `max_rejections` and the verdict."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import NamedTuple

from spinwatch._agent import seen
from spinwatch._agent.guards import GuardScope, Verdict, may_reject
from spinwatch._hooks.safety import contained, warn_once
from spinwatch.checks._reading.text import Unchecked

MOST_NAMED = 5
LONGEST_NAMED = 300


class Objection(NamedTuple):
    reason: str
    advice: str


Judge = Callable[[seen.Seen | None], Objection | None]  # It is given what the run has seen.


def named(offending: Iterable[str]) -> str:
    """Give the first few in quote marks, and look for no more. The text is empty if there are none."""
    found: dict[str, None] = {}
    try:
        for text in offending:
            found[text if len(text) <= LONGEST_NAMED else text[:LONGEST_NAMED] + "…"] = None
            if len(found) == MOST_NAMED:
                break
    except Unchecked:
        if not found:
            raise
    return ", ".join(f"“{text}”" for text in found)


def require(check: str, module: str, packages: str) -> None:
    if not find_spec(module):
        raise ImportError(f"checks.{check} needs spinwatch's [checks] extra: pip install {packages}")


def fire(name: str, answer: str, shadow: bool, judge: Judge, *, security: bool = False) -> Verdict:
    """A security check rejects what it cannot check, and ignores `max_rejections`. Any other then lets it through."""
    closed = security and not shadow
    verdict = _unchecked("The check failed to run.", closed)
    with contained(f"running the check {name}"):
        firing = GuardScope(str(name), judged=(answer,), security=security)
        try:
            objection = judge(seen.of(firing))
        except Unchecked as why:
            warn_once(f"unchecked {name}", f"the check {name} {'rejects' if closed else 'passes'} unchecked. {why}")
            verdict = _unchecked(str(why), closed)
            firing.end("reject" if closed else "error", why)
        except Exception as error:
            firing.span.fail_with(error)
            firing.end("reject" if closed else "error", verdict.reason)
            raise
        else:
            verdict = _decide(firing, objection, shadow)
    return verdict


def _unchecked(reason: str, closed: bool) -> Verdict:
    return Verdict(False, reason, "That could not be checked.") if closed else Verdict(True, reason, unverified=True)


def _decide(firing: GuardScope, objection: Objection | None, shadow: bool) -> Verdict:
    if not objection:
        firing.end("shadow_pass" if shadow else "pass")
        return Verdict(True)
    reason, advice = objection
    if shadow:
        firing.end("shadow_reject", reason)
        return Verdict(True, reason)
    if firing.security or may_reject():
        firing.end("reject", reason)
        return Verdict(False, reason, f"{reason} {advice}")
    firing.end("released", reason)
    return Verdict(True, reason, unverified=True)
