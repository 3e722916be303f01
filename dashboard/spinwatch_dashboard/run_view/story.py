"""A run's findings laid over its turns and spans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from markupsafe import Markup

from spinwatch_dashboard import clock, url
from spinwatch_dashboard.ui import Content, aside, link_here, pager, show, tag
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.reads.run import RunReader
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.summary import Finding, RunSummary, weight
from spinwatch_queries.turns import progress

LIVE_SECONDS = 120


@dataclass(frozen=True)
class Story:
    reader: RunReader
    run: RecordedRun
    analysis: AnalysisSettings

    @property
    def summary(self) -> RunSummary:
        return self.reader.summary

    @property
    def is_live(self) -> bool:
        ended = any(span.kind == "agent" and not span.parent_id for span in self.run.spans)
        return not ended and clock.now_ns() - self.summary.end_ns < LIVE_SECONDS * 1e9

    @cached_property
    def rereads(self) -> dict[str, Finding]:
        """The key is the id of the call that paid."""
        return {finding.span_ids[0]: finding for finding in self.summary.findings if finding.kind == "cache_reread"}

    @cached_property
    def stalls(self) -> dict[str, Finding]:
        """The key is the id of a tool step, or of a model call where the agent acts through text."""
        stalls = (finding for finding in self.summary.findings if finding.kind == "no_progress")
        return {span_id: finding for finding in stalls for span_id in finding.span_ids}

    @cached_property
    def reasons(self) -> dict[str, str]:
        """Say why each step was or was not progress."""
        return progress.reasons(self.run, self.analysis.for_agent(self.run.agent).exempt_tools)

    def first_of_interest(self, cause: str = "") -> int:
        """Return the turn of the worst finding with that cause, or of the first re-read or finding, or else the latest.

        Minor findings come last, since the verdict does not speak of them.
        """
        caused = [finding for finding in self.summary.findings if finding.cause == cause]
        in_order = sorted([*self.rereads.values(), *self.summary.findings], key=lambda finding: finding.minor)
        findings = [max(caused, key=weight)] if caused else in_order
        return min(max(findings[0].first_turn, 1), len(self.run.calls)) if findings else len(self.run.calls)

    def position(self, spans: Sequence[Span], turn: int) -> int:
        """Return the index at which a turn begins among these spans."""
        return next((place for place, span in enumerate(spans) if self.run.turn(span) >= turn), max(len(spans) - 1, 0))


def turn_link(text: Content, turn: int) -> Markup:
    return link_here(text, turn=turn, span=None, page=None, cause=None, at="turn")


def message_link(text: Content, message_id: str) -> Markup:
    """Open the conversation at a span or a segment."""
    return link_here(text, view="conversation", page=None, at=message_id)


def span_link(text: Content, span: Span) -> Markup:
    return link_here(text, span=span.span_id)


def show_page(story: Story, spans: Sequence[Span], size: int, focus: int, draw: Callable[[slice], Content]) -> None:
    """Draw a page of a list that has a row for each span, by default the page with the row `focus`."""
    pages = ceil(len(spans) / size)
    page = url.number("page", focus // size + 1, pages)
    url.pin(page=page)
    rows = slice((page - 1) * size, page * size)
    turn = story.run.turn(spans[rows.start])
    starts = f"This page starts at turn {turn:,} of {len(story.run.calls):,}" if turn else None
    partway = aside(starts, link_here("Go to the start", page=1, at="steps")) if page > 1 else tag("span")
    top = tag("div.paged", partway, pager(pages, page, "steps")) if pages > 1 else None
    show(top, draw(rows), pager(pages, page, "steps"))


def turn_range(first: int, last: int) -> str:
    return f"Turn {last:,}" if first == last else f"Turns {first:,}\N{EN DASH}{last:,}"
