import pytest

from tests.queries.reads.made_up import DAY, HITS, call, guard, store_run, tool


@pytest.fixture
def store(store):
    """Five runs, one on each of five days, analysed by the real detectors."""
    rejected = [step for _ in range(4) for step in (call(seconds=340, model="local", usd=None), guard("quote"))]
    store_run(store, "local", [*rejected[:-1], guard("quote", "pass")], DAY, agent="research", version="v1")
    store_run(store, "dear", [call(usd=40.0, cached=600)], 2 * DAY, agent="billing", session_id="s1")
    searching = [
        step
        for page in range(5)
        for step in (
            call(),
            tool("search", f'{{"q": "x", "page": {page}}}', HITS),
        )
    ]
    store_run(store, "stuck", searching, 3 * DAY, agent="support", declared_guards=("pii",))
    once = [call(model="local", usd=None), guard("quote"), call(model="local", usd=None), guard("quote", "error")]
    store_run(store, "fixed", once, 4 * DAY, agent="research", version="v2")
    store_run(store, "silent", [call(tokens=None, usd=None)], 5 * DAY, agent="billing")
    return store
