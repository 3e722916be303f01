"""A collector that goes away, and what is said of the spans that it never got."""

import threading

import pytest

import spinwatch
from spinwatch._export import outbox, process
from spinwatch._export.outbox import Losses
from spinwatch.core import attributes as attr
from spinwatch.core import leftovers
from spinwatch.core.span import Span
from tests.harness import wait_for
from tests.instrument.receiver import step


class Clock:
    """Stands in for the outbox's, so that minutes pass at once."""

    now = 1.0
    sleep = staticmethod(threading.Event().wait)

    def monotonic(self):
        return self.now


@pytest.mark.parametrize(("minutes", "arrived", "dropped"), [(9, ["early", "late"], 0), (11, ["late"], 1)])
def test_spans_are_held_for_ten_minutes(receiver, export_with, monkeypatch, minutes, arrived, dropped):
    monkeypatch.setattr(outbox, "time", clock := Clock())
    monkeypatch.setattr(outbox, "INTERVAL_SECONDS", 0.05)
    export_with()
    receiver.status = lambda body: 503 if len(receiver.paths) <= 2 else 200
    step("early")
    wait_for(lambda: process._outbox._retry_at)
    step("late")
    clock.now += minutes * 60
    wait_for(lambda: len(receiver.paths) >= 2)
    wait_for(lambda: setattr(clock, "now", clock.now + 0.5) or "execute_tool late" in receiver.names)
    spinwatch.flush()
    assert [name.split()[1] for name in receiver.names if name != "dropped spans"] == arrived
    assert receiver.dropped == dropped


EXITS_IN_AN_OUTAGE = """
    import os, spinwatch
    with spinwatch.run("r"):
        spinwatch.record_guard("before", "pass")
        assert spinwatch.flush()
        spinwatch.record_guard("secret", "pass")
"""


def test_a_process_that_exits_in_an_outage_leaves_a_note_for_the_next(python, receiver):
    receiver.status = lambda body: 503 if b"guard secret" in body else 200
    done = python(EXITS_IN_AN_OUTAGE, SPINWATCH_FILE="")
    assert "spans that were not delivered: 2" in done.stderr
    (note,) = leftovers.folder(receiver.server_port).iterdir()
    assert b"secret" not in note.read_bytes()
    python("import spinwatch; spinwatch.record_guard('next', 'pass')", SPINWATCH_FILE="")
    assert (receiver.names, receiver.dropped) == (["guard before", "guard next", "dropped spans"], 2)
    assert receiver.spans[0].trace_id == receiver.spans[2].trace_id
    assert not note.exists()


def test_a_note_names_a_span_only_if_its_arrival_would_prove_the_rest():
    a, b, c = (Span(trace_id="t", span_id=id_, parent_id="", name="", start_ns=1, attributes={}) for id_ in "abc")
    losses = Losses()
    losses.add([a, b], may_have_arrived=True)
    assert [(note.parent_id, note.attributes[attr.DROPPED_SPANS]) for note in losses.waiting()] == [("b", 2)]
    losses.add([c], may_have_arrived=True)
    (note,) = losses.waiting()
    assert note.parent_id not in "abc" and note.attributes[attr.DROPPED_SPANS] == 3
