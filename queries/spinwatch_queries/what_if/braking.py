"""Finds the call at which a brake would have stopped a run, by the code that an agent's own brakes use."""

from collections.abc import Sequence

from spinwatch.core.brakes import Brakes
from spinwatch.core.limits import reached
from spinwatch.core.usage import Usage
from spinwatch_queries.analysis.replayable import Replayable
from spinwatch_queries.what_if.changes import Changes

_CALL_ENDED, _REJECTION, _CALL_STARTING = range(3)  # the order of events at one instant
_COUNTED = Usage(input_tokens=0)  # no limit here counts tokens


def first_refused(run: Replayable, changes: Changes, costs: Sequence[float | None]) -> tuple[int, str] | None:
    """Return the index of the first call that a brake would have refused, and that brake."""
    stops = [_over_a_limit(run, changes, costs)]
    if changes.patience:
        stops += [(at, "patience") for at in run.refused_at[changes.patience - 1 :][:1]]
    return min(filter(None, stops), key=lambda stop: stop[0], default=None)


def _over_a_limit(run: Replayable, changes: Changes, costs: Sequence[float | None]) -> tuple[int, str] | None:
    events = [(at_ns, _REJECTION, 0) for at_ns in run.rejections_ns if changes.max_rejections is not None]
    if not (events or reached(sum(filter(None, costs)), changes.max_cost)):
        return None
    events += [(max(row.end_ns, row.start_ns + 1), _CALL_ENDED, at) for at, row in enumerate(run.rows)]
    events += [(row.start_ns, _CALL_STARTING, at) for at, row in enumerate(run.rows) if not row.terms.is_advisor]
    brakes = Brakes(changes.max_rejections, max_cost=changes.max_cost, clock=lambda: 0.0)
    for _, event, at in sorted(events):
        if event == _REJECTION:
            brakes.note_rejection()
        elif event == _CALL_ENDED:
            brakes.note_usage("", _COUNTED, costs[at] or 0.0)
            if not run.rows[at].terms.is_judge:
                brakes.note_answer()
        elif tripped := brakes.tripped():
            return at, tripped[0]
    return None
