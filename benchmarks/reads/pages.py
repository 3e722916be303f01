"""The queries behind each page, over the whole month."""

import time
from collections.abc import Callable

from spinwatch_queries.comparison import Comparison
from spinwatch_queries.reads import bill, compare, findings, pages, run, runs, scope, search, spend
from spinwatch_queries.reads.scope import Selection
from spinwatch_queries.store import Store, marks


def across_runs(store: Store) -> dict[str, Callable[[], object]]:
    month = scope.ReadScope(time.time_ns() - 31 * 86_400 * 10**9)
    one_agent = scope.ReadScope(month.since_ns, "agent-1")

    def causes(kind: str) -> object:
        return findings.by_cause(store, month, kind), findings.worst_runs(store, month, kind)

    def blind(*kinds: str) -> object:
        return findings.blind_agents(store, month, kinds)

    def listing(words: str = "") -> object:
        found = search.page(store, month, Selection(search=words), 25)
        return runs.choices(store, month), words and search.first_matches(store, found.lines, words)

    def versions() -> object:
        before, after = compare.of_versions(store, one_agent, list(compare.versions(store, one_agent))[-2:])
        return Comparison(before, after).headline("It")

    [common_word] = store.column(
        "SELECT topK(1)(arrayJoin(tokens(output)))[1] FROM pattern_span_rows WHERE kind = 'tool'"
    )
    reads: dict[str, Callable[[], object]] = {
        "Overview": lambda: pages.overview(store, month, 900, 6, priced=True),
        "Runs": listing,
        "Spirals and guards": lambda: pages.of_guards(store, month),
        "Cache": lambda: (spend.cache_use(store, month), causes("cache_reread"), blind("cache_reread")),
        "Progress": lambda: (causes("no_progress"), blind("no_progress")),
        "Spend": lambda: (
            pages.of_spend(store, month, priced=True),
            spend.outcomes(store, month, "version", 31),
        ),
        "Compare": versions,
        "Search: a word in 400 runs": lambda: listing("order7"),
        "Search: the commonest word": lambda: listing(common_word),
    }

    def with_filters(page: Callable[[], object]) -> Callable[[], object]:
        return lambda: (scope.last_analysis(store), scope.agents(store, month), page())

    return {name: with_filters(page) for name, page in reads.items()}


def one_run(store: Store, run_id: str) -> None:
    run.analysed_at(store, run_id)
    reader = run.RunReader(store, runs.find_run(store, run_id))
    structure = reader.structure()
    reader.texts(structure.turns[-1].prompt.head)
    reader.previews(structure.steps[:60])
    bill.context_of(store, run_id)
    marks.marks_of(store, [run_id])
