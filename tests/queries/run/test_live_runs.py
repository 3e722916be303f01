import random
from itertools import islice

import pytest
from msgspec.structs import replace

from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.analysis.summarise import summarise
from spinwatch_queries.run import live_runs
from spinwatch_queries.run.live_runs import LiveRuns
from spinwatch_queries.run.loader import load_affected
from spinwatch_queries.span import Span
from spinwatch_queries.store import deleting
from tests.queries.growing import turns
from tests.queries.script import Script, history


@pytest.fixture(autouse=True)
def _every_run_is_long(monkeypatch):
    monkeypatch.setattr(live_runs, "LEAST_SPANS", 1)


@pytest.fixture
def whole_reads(monkeypatch):
    run_ids, read = [], live_runs.read_spans
    monkeypatch.setattr(live_runs, "read_spans", lambda store, ids: run_ids.extend(ids) or read(store, ids))
    return run_ids


def take(run, number):
    taken = list(islice(run, number))
    return [span for spans, _ in taken for span in spans], [text for _, texts in taken for text in texts]


def summaries(store, live=None):
    return [summarise(run, AnalysisSettings()) for run in load_affected(store, ["long"], live=live).values()]


@pytest.mark.parametrize("seed", range(3))
def test_a_kept_run_is_judged_as_if_it_were_read_whole(store, seed):
    dice, live, late, sent, kinds = random.Random(seed), LiveRuns(), [], [], set()
    run, events = turns(dice, trouble=0.1), ["late", "resend", "backdate", "reprice", "delete", "restart", "", ""]
    for event in ["", *dice.sample(events, len(events)), "late"]:
        spans, texts = take(run, dice.randrange(3, 15))
        late += [spans.pop(dice.randrange(len(spans))) for _ in range(3)]
        if event == "late":
            spans, late = spans + late, []
        elif event == "resend":
            spans += [replace(old, error="changed", segment_changes="") for old in dice.sample(sent, 2)]
        elif event == "backdate":
            spans.append(replace(late.pop(), received_us=1))
        elif event == "reprice":
            old = dice.choice(store.rows(Span, "SELECT * FROM span_rows FINAL WHERE cost_usd > 0 ORDER BY span_id"))
            spans.append(replace(old, cost_usd=5.0, received_us=old.received_us + 1))
        elif event == "delete":
            deleting.remove_runs(store, ["long"])
            spans += [span for span in sent if dice.random() < 0.9]
        elif event == "restart":
            live = LiveRuns()
        sent += spans
        store.insert("texts", texts)
        store.insert("span_rows", spans)
        kept = summaries(store, live)
        assert kept == summaries(store), event
        kinds |= {finding.kind for finding in kept[0].findings}
    assert {"no_progress", "cache_reread"} <= kinds


def test_a_run_that_grows_is_read_whole_only_once_and_not_at_all_once_deleted(store, whole_reads):
    live, run = LiveRuns(), turns(random.Random(0))
    for _ in range(3):
        store.insert("span_rows", take(run, 5)[0])
        spans = live.read(store, ["long"])
    assert (whole_reads, [len(spans)]) == (["long"], store.column("SELECT count() FROM spans"))
    deleting.remove_runs(store, ["long"])
    assert live.read(store, ["long"]) == []


def test_a_kept_run_goes_on_from_its_last_analysis(store):
    live, growing, built = LiveRuns(), turns(random.Random(0), trouble=0), []
    for _ in range(2):
        store.insert("span_rows", take(growing, 5)[0])
        built.append(load_affected(store, ["long"], live=live)["long"].turns)
    assert built[0] is built[1]
    assert len(built[1]) == 10


def test_the_least_recently_used_run_makes_room(store, whole_reads, monkeypatch):
    monkeypatch.setattr(live_runs, "MOST_BYTES", 105_000)
    live = LiveRuns()
    store.insert("span_rows", [span for id_ in "abc" for span in take(turns(random.Random(0), id_, 0), 5)[0]])
    for run_id in "abacab":
        load_affected(store, [run_id], live)
    assert whole_reads == list("abcb")


def test_a_kept_run_does_not_hold_each_whole_prompt_as_it_was_sent(store):
    live, script = LiveRuns(), Script("long")
    for turn in range(1, 5):
        store.insert("span_rows", [script.call(f"S U {history(turn)}", 1000 * turn, 0)])
        assert summaries(store, live) == summaries(store)
    run = load_affected(store, ["long"], live)["long"]
    assert not any(call.segments for call in run.calls)
    assert (run.prompts.held, len(run.turns[-1].prompt)) == (10, 10)
