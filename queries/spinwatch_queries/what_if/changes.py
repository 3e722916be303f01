"""What to try, and what came of it. The command, the MCP tool and the page all take their options from `Changes`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import msgspec

from spinwatch.core.progress import SUGGESTED_PATIENCE
from spinwatch_queries import units
from spinwatch_queries.analysis.replayable import CACHE_COUNTS, RESULTS, TOKEN_COUNTS, Ending
from spinwatch_queries.errors import UserError

LIFETIMES = {"5m": 300, "1h": 3600}
LISTED_STOPS = 100


class Option(NamedTuple):
    """All that is said of one change. Its effect is a policy in `policies`, or a brake in `braking`."""

    label: str
    metavar: str  # empty for a switch
    phrase: Callable[[Any], str]  # the change in words, given its value
    risk: str = ""
    tried: Sequence[object] = ()  # the values that a plan tries; with none, it is never recommended
    by_hand: str = ""  # how to make it in one's own code
    least: float = 1
    needs: str = ""  # what a run must have recorded, or it is reported as not judged
    reads: str = ""  # the field of `Agent` that its policy reads; a kept result is dropped when that changes


OPTIONS = {
    "compact_at": Option(
        "Compact at",
        "TOKENS",
        "compact at {:,} tokens".format,
        risk="A summary loses detail, so the agent may forget an instruction or a decision.",
        tried=(30_000, 50_000, 67_000, 85_000, 110_000, 150_000, 200_000, 270_000),
        by_hand="Before a call whose prompt would pass {value:,} tokens, ask the model for a summary, and go on with "
        '`messages = [{{"role": "user", "content": summary}}]`.',
        needs=TOKEN_COUNTS,
        reads="habits",
    ),
    "summary_tokens": Option("Size of a summary", "TOKENS", "keep a summary of {:,} tokens".format),
    "clear_results_at": Option(
        "Clear old tool results at",
        "TOKENS",
        "clear old tool results at {:,} tokens".format,
        risk="The agent can no longer see what its older tool calls returned.",
        tried=(30_000, 50_000, 85_000, 150_000),
        by_hand="Before a call whose prompt would pass {value:,} tokens, run "
        '`for result in tool_results[:-{kept}]: result["content"] = "[cleared]"` on the history that you keep.',
        needs=TOKEN_COUNTS,
        reads="habits",
    ),
    "fix_cache": Option(
        "Fix the cache",
        "",
        "fix the prompt cache".format,
        risk="The cache is still lost when it expires, the model changes or the history is compacted.",
        tried=(True,),
        needs=CACHE_COUNTS,
    ),
    "cache_ttl": Option(
        "Cache lifetime",
        "5m|1h",
        lambda lifetime: f"keep the cache for {'an hour' if lifetime == '1h' else '5 minutes'}",
        risk="Whether it pays depends on the pauses between calls staying as they were.",
        tried=tuple(LIFETIMES),
        by_hand='Make each cache marker `{{"type": "ephemeral", "ttl": "{value}"}}`.',
        needs=CACHE_COUNTS,
    ),
    "cap_results": Option(
        "Cap tool results",
        "TOKENS",
        "cap tool results at {:,} tokens".format,
        risk="The agent may need more calls to get what was cut.",
        tried=(2000, 4000, 8000),
        by_hand="Cut each tool's result before it enters the history: `result[:{chars}]`.",
        needs=TOKEN_COUNTS,
        reads="habits",
    ),
    "drop_unused_tools": Option(
        "Drop unused tools",
        "",
        "drop the tools that are never called".format,
        risk="A later task may need a tool that these runs did not.",
        tried=(True,),
        by_hand="Take these out of `tools`: {tools}.",
        reads="called",
    ),
    "model": Option(
        "Another model",
        "NAME",
        "use {}".format,
        risk="Only the prices change here: another model counts tokens, caches and answers differently.",
        needs=TOKEN_COUNTS,
    ),
    "patience": Option(
        "Most repeats with nothing new",
        "N",
        lambda repeats: f"stop after {units.count(repeats, 'repeat')} with nothing new",
        risk="A run that would have found its way out is stopped too.",
        tried=(SUGGESTED_PATIENCE,),
        by_hand="Start each run with `spinwatch.run(name, patience={value})`.",
        needs=RESULTS,
    ),
    "max_rejections": Option(
        "Most rejections",
        "N",
        lambda rejections: f"allow {units.count(rejections, 'rejection')}",
        risk="At the limit, a ready-made check or a guard that asks may_reject() lets the answer go out unchecked; any "
        "other stops the run.",
        least=0,
    ),
    "max_cost": Option("Most cost of a run", "USD", lambda usd: f"stop a run at {units.usd(usd)}", least=1e-6),
}


class Changes(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each field has its entry in `OPTIONS`."""

    compact_at: int | None = None
    summary_tokens: int | None = None
    clear_results_at: int | None = None
    fix_cache: bool = False
    cache_ttl: str | None = None
    cap_results: int | None = None
    drop_unused_tools: bool = False
    model: str | None = None
    patience: int | None = None
    max_rejections: int | None = None
    max_cost: float | None = None

    @property
    def given(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    @property
    def options(self) -> list[Option]:
        return [OPTIONS[name] for name in self.given]

    @property
    def has_brake(self) -> bool:
        return (self.patience, self.max_rejections, self.max_cost) != (None, None, None)

    def check(self) -> None:
        for name, value in self.given.items():
            if not isinstance(value, str) and not (least := OPTIONS[name].least) <= value <= 10**9:
                raise UserError(f"{flag(name)} takes a number from {least:g} to 1,000,000,000, not {value}.")
        if self.summary_tokens is not None and self.summary_tokens >= (self.compact_at or 0):
            raise UserError("--summary-tokens goes with a larger --compact-at.")
        if self.cache_ttl is not None and self.cache_ttl not in LIFETIMES:
            raise UserError(f"--cache-ttl takes 5m or 1h, not {self.cache_ttl!r}.")
        if self.model is not None and not self.model.strip():
            raise UserError("--model takes the name of a model.")


NO_CHANGE = Changes()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Stop(msgspec.Struct):
    """A run that a brake would have stopped."""

    run_id: str
    agent: str
    brake: str
    turn: int  # the first that would not have happened
    turns: int
    saving_usd: float | None
    ending: Ending


class Result(msgspec.Struct, kw_only=True):
    """What some runs would come to. Dollars are None when no call has a price."""

    changes: Changes
    runs: int = 0
    runs_stopped: int = 0
    cost_usd: float | None = None
    would_cost_usd: float | None = None  # with the same steps
    would_cost_high_usd: float | None = None  # and with what the agent is likely to fetch again
    saving_usd: float | None = None  # on the calls that had a price; negative when the change costs more
    saving_tokens: int = 0  # that the model would not have had to read anew or write
    saving_seconds: float = 0.0  # of local and unpriced models
    saving_low_usd: float | None = None  # the same three, with what it is likely to fetch again
    saving_low_tokens: int = 0
    saving_low_seconds: float = 0.0
    beyond_control_usd: float = 0.0  # of re-reads that fixing the cache leaves, since the reader cannot prevent them
    unknown_cause_usd: float = 0.0  # or since the record does not show their cause
    cost_is_lower_bound: bool = False
    cost_is_estimate: bool = False
    runs_changed: int = 0
    runs_dearer: int = 0
    runs_unjudged: int = 0  # their record lacks what the change acts on
    lacking: list[str] = []  # and what that is
    stopped_endings: dict[Ending, int] = {}
    stopped: list[Stop] = []  # the first LISTED_STOPS, those that ended well first
    dropped_tools: list[str] = []
    fixes: dict[str, int] = {}  # of the re-reads that were cured, each with its tokens
    assumed: list[str] = []  # sentences on the sizes that the figures rest on

    def add(self, other: "Result") -> Self:
        for name in _SUMS:
            if (more := getattr(other, name)) or (more is not None and getattr(self, name) is None):
                setattr(self, name, (getattr(self, name) or 0) + more)
        self.cost_is_lower_bound |= other.cost_is_lower_bound
        self.cost_is_estimate |= other.cost_is_estimate
        for ending, count in other.stopped_endings.items():
            self.stopped_endings[ending] = self.stopped_endings.get(ending, 0) + count
        for fix, tokens in other.fixes.items():
            self.fixes[fix] = self.fixes.get(fix, 0) + tokens
        if other.stopped:
            self.stopped = sorted([*self.stopped, *other.stopped], key=_regret)[:LISTED_STOPS]
        for name in ("lacking", "dropped_tools", "assumed"):
            if (more := getattr(other, name)) and more != getattr(self, name):
                setattr(self, name, sorted({*getattr(self, name), *more}))
        return self


_SUMS = [name for name in Result.__struct_fields__ if name.startswith(("runs", "saving")) or name.endswith("_usd")]


def _regret(stop: Stop) -> tuple[bool, bool, float]:
    return stop.ending != "succeeded", stop.ending != "answered", -(stop.saving_usd or 0)
