import random
from copy import copy
from itertools import islice

import pytest
from msgspec.structs import replace

from spinwatch.core.changes import History
from spinwatch.core.prices import Prices
from spinwatch.core.prices.custom import CustomPrice
from spinwatch.core.segments import Outline, PartOutline, RequestedTool
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.analysis.summarise import summarise
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns import progress
from spinwatch_queries.turns.bill import Charges
from tests.queries.growing import turns
from tests.queries.random_runs import random_run
from tests.queries.script import Script, history, prompt

SETTINGS = AnalysisSettings()


def links(run):
    return [(t.earlier and t.earlier.call, t.prompt, t.edits, t.new_tail, t.compacted, t.steps) for t in run.turns]


def judged(run, prices=None):
    return summarise(run, SETTINGS, prices), links(run), progress.reasons(run)


def resumed(before, spans, outlines=(), earlier_runs=(), prices=None):
    """The run as it goes on from `before`, which must be judged as if it were new."""
    run, whole = RecordedRun(spans, before), RecordedRun(map(copy, spans))
    for each in (run, whole):
        each.outlines, each.earlier_runs = dict(outlines), list(earlier_runs)
    assert judged(run, prices) == judged(whole, prices)
    return run


def tangled(dice, spans):
    """With subagents, parents, copies, and steps and guards that name any earlier call."""
    for place, span in enumerate(spans):
        if span.kind == "llm":
            span.requested_tools = tuple(RequestedTool(f"c{place}", tool.name) for tool in span.requested_tools)
        elif dice.random() < 0.2:
            span.tool_call_id = f"c{dice.randrange(place)}"
        if dice.random() < 0.1:
            span.parent_id = dice.choice(spans).span_id
        if dice.random() < 0.05:
            span.agent = "helper"
    return spans + [replace(span, span_id=span.span_id + "b", scope="other") for span in spans if dice.random() < 0.02]


@pytest.mark.parametrize("seed", range(4))
def test_a_run_that_goes_on_is_judged_as_if_it_were_new(seed):
    dice, prices = random.Random(seed), Prices()
    for _ in range(60):
        made, run, spans, outlines, earlier_runs = random_run(dice), None, [], {}, []
        coming = sorted(tangled(dice, made.spans), key=lambda span: span.start_ns)
        while coming:
            spans += [coming.pop(dice.randrange(len(coming)) if dice.random() < 0.05 else 0)]
            named = [id_ for id_ in spans[-1].segments.split() if id_ in made.outlines]
            outlines |= {id_: made.outlines[id_] for id_ in named if dice.random() < 0.9}
            event = dice.choice(["resend", "outline", "session", "price", *[""] * 30])
            if event == "resend":
                place = dice.randrange(len(spans))
                spans[place] = replace(spans[place], input_tokens=7000, cache_read_tokens=0, fingerprint="")
            elif event == "outline" and outlines:
                outlines[dice.choice(list(outlines))] = Outline((PartOutline("text", 3000),))
            elif event == "session":
                earlier_runs = [RecordedRun([Script("earlier", -60).call("T S", tokens=1)])]
            elif event == "price":
                prices.replace([CustomPrice(model="m", input=dice.random(), output=1)])
            if dice.random() < 0.7:
                run = resumed(run, spans, outlines, earlier_runs, prices)


def test_a_prompt_that_can_be_rebuilt_only_later_is_judged_again():
    script, sent = Script(), History()
    for turn in range(40, 44):
        sent, changes = sent.after(whole := prompt(f"S U {history(turn)}"))
        script.call(tokens=100 * turn, segment_changes=changes or "")
    arrived = script.spans[2:]  # those that they build on were lost
    run = resumed(None, arrived)
    assert not any(turn.prompt for turn in run.turns)
    run = resumed(run, [*arrived, script.call(segments=whole, tokens=5000)])
    assert all(turn.prompt for turn in run.turns)


def test_calls_that_turn_out_to_be_a_conversation_are_billed_as_one():
    script, run, linked = Script(), None, []
    for tokens in (3000, 2000, 2500, 2600, 2700):
        script.call(tokens=tokens)
        run = resumed(run, script.spans)
        linked.append(len(run.next_turn))
    assert linked == [0, 0, 0, 0, 4]


def test_one_more_turn_is_all_that_is_built_and_charged(monkeypatch):
    growing = turns(random.Random(0))
    spans = [span for own, _ in islice(growing, 30) for span in own]
    before, charged, charge = resumed(None, spans), [], Charges._charge
    built = list(before.turns)
    monkeypatch.setattr(Charges, "_charge", lambda *given: charged.append(given) or charge(*given))
    run = RecordedRun(spans + next(growing)[0], before)
    summarise(run, SETTINGS)
    assert run.turns[:-1] == built and len(charged) == 1
