"""Which runs to replay, and what is known of each agent from all of its runs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path

import msgspec

from spinwatch.core.segments import digest
from spinwatch.core.vendors import programs
from spinwatch.core.vendors.models import model
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.grouping import grouped
from spinwatch_queries.reads.bill import called_tools
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store
from spinwatch_queries.turns.compactions import LEAST_TOKENS, Habits, habits_of
from spinwatch_queries.what_if.stored import query, read_runs

BATCH_SPANS, GROUP_SPANS = 100_000, 10_000
LEAST_KEPT_SPANS = 5000  # fewer are replayed in the time that looking up their results would take
_LEARNT_RUNS = 12  # of each agent
_DAY_NS = 24 * 3600 * 10**9
_UNKNOWN_CALL = Span(run_id="", span_id="", start_ns=0, end_ns=0, kind="llm")  # of an agent that shows no model call


class Agent(msgspec.Struct, frozen=True):
    name: str = ""
    program: str = programs.PYTHON.id  # the id of its profile
    owns_code: bool = True
    maker: str = ""  # of its model
    called: frozenset[str] = frozenset()  # the tools that any of its runs called
    habits: Habits = Habits()
    version: str = ""  # of its latest run
    exempt_tools: tuple[str, ...] = ()

    @property
    def profile(self) -> programs.Program:
        return programs.named(self.program) or programs.Program()


class Group(msgspec.Struct):
    """Sessions that began on one day. Their results are kept together, so a new session leaves other days alone."""

    sessions: list[list[str]]  # the ids of each one's runs, in order
    stamp: str = ""  # a digest of their analyses; with none, nothing is kept

    @property
    def run_ids(self) -> list[str]:
        return [run_id for session in self.sessions for run_id in session]


class Chosen(msgspec.Struct):
    batches: list[tuple[Agent, list[Group]]]  # each is read at once
    runs_left_out: int


class _Listed(msgspec.Struct, array_like=True, gc=False):
    run_id: str
    agent: str
    session: str
    start_ns: int
    analysed_us: int
    span_count: int
    matches: int


def choose(
    store: Store, scope: ReadScope, settings: AnalysisSettings, most_spans: int | None = None, run_id: str = ""
) -> Chosen:
    """With `most_spans`, choose only the latest runs, up to about that size."""
    listed = store.ordered_rows(_Listed, query("runs"), scope.bind(limit=most_spans or 2**32 - 1, run_id=run_id))
    taken = bisect_left(list(accumulate(run.span_count for run in listed)), most_spans) + 1 if most_spans else None
    runs = listed[:taken][::-1]
    by_agent = grouped(runs, lambda run: run.agent)
    agents = _agents(store, scope, settings, {name: by_agent[name][-1].run_id for name in sorted(by_agent)})
    batches, is_kept = list[tuple[Agent, list[Group]]](), sum([run.span_count for run in runs]) >= LEAST_KEPT_SPANS
    for agent in agents:
        in_batch = BATCH_SPANS
        for sessions in _by_day(by_agent[agent.name]):
            if in_batch >= BATCH_SPANS:
                batches.append((agent, []))
                in_batch = 0
            analyses = [(run.run_id, run.analysed_us) for session in sessions for run in session]
            stamp = digest(msgspec.json.encode((_edition(), analyses))) if is_kept else ""
            batches[-1][1].append(Group([[run.run_id for run in session] for session in sessions], stamp))
            in_batch += sum([run.span_count for session in sessions for run in session])
    return Chosen(batches, listed[0].matches - len(runs) if listed else 0)


def _by_day(runs: list[_Listed]) -> Iterator[list[list[_Listed]]]:
    """Group the sessions of these runs by day, the oldest first. A very long session is cut to fit in memory."""
    sessions, sizes = defaultdict[tuple[str, int], list[_Listed]](list), defaultdict[str, int](int)
    for run in runs:
        sessions[run.session, sizes[run.session] // BATCH_SPANS].append(run)
        sizes[run.session] += run.span_count
    group, spans = list[list[_Listed]](), 0
    for session in sessions.values():
        if group and (spans >= GROUP_SPANS or session[0].start_ns // _DAY_NS > group[0][0].start_ns // _DAY_NS):
            yield group
            group, spans = [], 0
        group.append(session)
        spans += sum([run.span_count for run in session])
    yield group


@cache
def _edition() -> str:
    """Return a digest of the code that replays, so that no result outlasts a change to it."""
    folders = Path(__file__).parent, Path(__file__).parents[1] / "turns", Path(programs.__file__).parent
    return digest(b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py"))))


def _agents(store: Store, scope: ReadScope, settings: AnalysisSettings, latest: dict[str, str]) -> Iterator[Agent]:
    """`latest` has the id of each agent's latest run."""
    calls = {call.run_id: call for call in store.rows(Span, query("senders"), {"run_ids": list(latest.values())})}
    called, compacted = called_tools(store, scope), defaultdict(list)
    for row in store.rows(dict, query("compacted"), scope.bind(least=LEAST_TOKENS, most=_LEARNT_RUNS)):
        compacted[row["agent"]].append(row["run_id"])
    for name, run_id in latest.items():
        call = calls.get(run_id) or _UNKNOWN_CALL
        program, maker = call.program, model(call.model, call.provider, call.server).maker
        tools, exempt = frozenset(called.get(name, ())), tuple(settings.for_agent(name).exempt_tools)
        seen = [one for run in read_runs(store, compacted[name], exempt).values() for one in run.record.compactions]
        yield Agent(name, program.id, program.owns_code, maker, tools, habits_of(seen), call.version, exempt)
