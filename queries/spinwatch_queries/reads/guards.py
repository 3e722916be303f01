"""The health of each guard across runs, and its firings."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from math import ceil

import msgspec

from spinwatch_queries.reads.scope import ReadScope, query
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store
from spinwatch_queries.store.marks import Mark, marks_of
from spinwatch_queries.summary import GuardTally

PAGE_SIZE = 6


class Health(GuardTally, kw_only=True):
    """These are a guard's tallies, added up over runs."""

    runs: int
    idle_runs: int  # those that declared it and never ran it
    retry_usd_partial: bool
    retry_usd_estimated: bool

    @property
    def rejection_rate(self) -> float | None:
        """The rate counts only the checks that reached a verdict and could enforce it."""
        enforced = self.checks - self.errors - self.shadow_checks
        return self.rejections / enforced if enforced > 0 else None


class Precision(msgspec.Struct):
    """This is what the user made of a guard's firings in one mode."""

    guard: str
    shadow: bool
    right: int
    marked: int


class Firing(Span, kw_only=True):
    answer: str = ""  # the start of what it judged; empty where no text was recorded
    mark: Mark = ""


class Listing(msgspec.Struct):
    """A listing is one page of one guard's firings."""

    fired: list[str]  # the guards to choose from
    guard: str
    page: int
    pages: int
    firings: list[Firing]


def health(store: Store, scope: ReadScope) -> list[Health]:
    return store.rows(Health, query("guard_health"), scope.bind())


def precision(store: Store, scope: ReadScope) -> dict[tuple[str, bool], Precision]:
    """The keys are a guard and whether it ran in shadow mode. Marks are few, so they count whatever their time."""
    rows = store.rows(Precision, query("guard_precision"), scope.bind())
    return {(row.guard, row.shadow): row for row in rows}


def listing(
    store: Store, scope: ReadScope, guards: list[Health], guard: str, page: int, *, shadow: bool
) -> Listing | None:
    """List that guard's firings in one mode, or else those of the first guard that has any."""
    counts = {one.name: one.shadow_rejections if shadow else one.rejections + one.modifications for one in guards}
    if not (fired := [name for name, count in counts.items() if count]):
        return None
    guard = guard if guard in fired else fired[0]
    pages = ceil(counts[guard] / PAGE_SIZE)
    page = min(page, pages)
    found = firings(store, scope, guard, PAGE_SIZE, (page - 1) * PAGE_SIZE, shadow=shadow)
    marks = marks_of(store, {firing.run_id for firing in found})
    for firing in found:
        firing.mark = marks.get((firing.run_id, firing.span_id), "")
    return Listing(fired, guard, page, pages, found)


def firings(
    store: Store, scope: ReadScope, guard: str, limit: int, offset: int = 0, *, shadow: bool = False
) -> list[Firing]:
    """List a guard's rejections and edits, or its shadow rejections: the latest run first, in order within a run."""
    runs = store.rows(dict, query("guard_runs"), scope.bind(guard=guard, shadow=shadow, limit=offset + limit))
    # The runs' tallies say which of them hold this page, so the spans of the others are not read.
    earlier = list(accumulate((run["fired"] for run in runs), initial=0))
    first = bisect_right(earlier, offset) - 1
    wanted = runs[first : bisect_left(earlier, offset + limit)]
    if not wanted:
        return []
    parameters = {
        "guard": guard,
        "verdicts": ["shadow_reject"] if shadow else ["reject", "released", "modify"],
        "run_ids": [run["run_id"] for run in wanted],
        "from_ns": min(run["start_ns"] for run in wanted),
        "to_ns": max(run["end_ns"] for run in wanted),
        "limit": limit,
        "offset": offset - earlier[first],
    }
    if found := store.rows(Firing, query("guard_firings"), parameters):
        _add_answers(store, found, parameters["from_ns"])
    return found


def _add_answers(store: Store, found: list[Firing], from_ns: int) -> None:
    """A firing's answer is the text that the guard recorded as its input, or else the reply before it."""
    latest = {firing.run_id: firing.start_ns for firing in found}
    bounds = {"run_ids": list(latest), "from_ns": from_ns, "to_ns": max(latest.values())}
    runs: dict[str, list[Span]] = {run_id: [] for run_id in latest}
    for span in store.rows(Span, query("before_firings"), bounds | {"until_ns": list(latest.values())}):
        runs[span.run_id].append(span)
    turns = {run_id: RecordedRun(spans).turn_of for run_id, spans in runs.items()}
    judged = {(f.run_id, f.span_id): turn.call.span_id for f in found if (turn := turns[f.run_id].get(f.span_id))}
    span_ids = [*judged.values(), *(firing.span_id for firing in found)]
    rows = store.rows(dict, query("judged_texts"), bounds | {"span_ids": span_ids})
    texts = {(row["run_id"], row["span_id"]): row["text"] for row in rows}
    for firing in found:
        own = firing.run_id, firing.span_id
        firing.answer = texts.get(own) or texts.get((firing.run_id, judged.get(own)), "")
