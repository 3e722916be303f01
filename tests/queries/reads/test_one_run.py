from spinwatch.core.changes import History
from spinwatch.core.segments import segment_id
from spinwatch_queries.reads.run import RunReader, analysed_at
from spinwatch_queries.reads.runs import find_run
from spinwatch_queries.span import Span, Text
from tests.queries.reads.made_up import DAY, HITS, analyse


def test_content_is_loaded_apart_from_structure(store):
    store.insert("texts", [Text("stuck", "S1", "ours"), Text("dear", "S2", "earlier"), Text("local", "S3", "foreign")])
    reader = RunReader(store, find_run(store, "stuck"))
    run = reader.structure()
    assert (len(run.calls), len(run.steps)) == (5, 5) and "saffron" not in repr(run.spans)
    first, second = (reader.previews(run.steps[:2])[step.span_id] for step in run.steps[:2])
    assert (first.result, first.result_hash) == (HITS, second.result_hash)
    assert [one.name for one in set(first.arguments) - set(second.arguments)] == ["page"]
    assert reader.texts(["S1", "S2", "S3"], earlier_run_id="dear") == {"S1": "ours", "S2": "earlier"}


def test_a_call_seen_twice_has_the_prompt_of_one_twin_and_the_reply_of_the_other(store):
    shared = {"run_id": "duplicates", "start_ns": DAY, "end_ns": DAY + 9, "kind": "llm", "input_tokens": 5}
    assert analysed_at(store, "duplicates") == 0
    outer = Span(span_id="outer", scope="framework", output="the reply", **shared)
    store.insert("span_rows", [outer, Span(span_id="inner", parent_id="outer", segments="S1 U2", **shared)])
    analyse(store, "duplicates")
    reader = RunReader(store, find_run(store, "duplicates"))
    [turn] = reader.structure().turns
    [content] = reader.content([turn.call]).values()
    assert (turn.prompt.ids, content.output) == (["S1", "U2"], "the reply")
    assert analysed_at(store, "duplicates") == reader.summary.analysed_us


def test_prompts_that_came_as_changes_are_read_whole(store):
    ids = [segment_id("U", bytes([number])) for number in range(100)]
    prompts, history, spans = [" ".join(ids[:length]) for length in (90, 92, 94, 92)], History(), []
    for turn, prompt in enumerate(prompts):
        history, changes = history.after(prompt)
        sent = {"segment_changes": changes} if changes else {"segments": prompt}
        start = DAY + turn * 10**9
        spans.append(Span(run_id="long", span_id=str(turn), start_ns=start, end_ns=start + 9, kind="llm", **sent))
    assert [bool(span.segments) for span in spans] == [True, True, False, False]
    store.insert("span_rows", spans)
    analyse(store, "long")
    reader = RunReader(store, find_run(store, "long"))
    assert [" ".join(turn.prompt.ids) for turn in reader.structure().turns] == prompts
