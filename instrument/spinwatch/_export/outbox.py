"""The bounded queue of finished spans, and the thread that empties it about once a second.

The SDK's batch processor would wait 30 s at exit, give up on a collector after 10 s, and count spans instead of bytes.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from spinwatch._export import backlog
from spinwatch._export.destinations import Destination, RefusedError, TooLargeError, UnavailableError
from spinwatch._hooks.safety import contained, warn_once
from spinwatch._hooks.unpatched import thread, time
from spinwatch.core import attributes as attr
from spinwatch.core.span import Span, new_id

INTERVAL_SECONDS = 1.0
RETRY_SECONDS = 600.0  # how long one batch may hold up the queue
BATCH_BYTES = 1_000_000
QUEUE_BYTES = 64_000_000
_LONGEST_PAUSE_SECONDS = 5.0
_LONGEST_ASKED_PAUSE_SECONDS = 60.0
_POLL_SECONDS = 0.002
_NOTES_IN_BATCH = 1_000
_MOST_NOTES = 10_000
_SPAN_BYTES = 2_500  # what a span's objects take in memory, beyond what is sent of it


class ExportOutbox:
    """`put` takes no lock, because the garbage collector may call it at any point, as it closes a generator."""

    def __init__(self, destination: Destination) -> None:
        self.losses = Losses()
        self._destination = destination
        self._spans: deque[tuple[Span, int]] = deque()
        self._batches: list[list[Span]] = []  # the one in hand, or its parts if it was too large; the last goes first
        self._bytes_in = self._bytes_taken = self._bytes_out = 0
        self._taken_at = self._sent_at = self._retry_at = self._pause = 0.0
        self._flushes = self._emptied = 0  # how many flushes were asked for, and how many are done
        self._trouble = ""
        self._refuses_notes = False
        self._losses_told = 0
        self._asleep = thread.allocate_lock()
        self._asleep.acquire()
        thread.start_new_thread(self._work, ())

    def put(self, span: Span) -> None:
        size = span.size + _SPAN_BYTES
        waiting = self._bytes_in - self._bytes_out
        if waiting + size > QUEUE_BYTES:
            self.losses.add([span])
            warn_once("queue", f"{QUEUE_BYTES // 10**6} MB of spans are waiting to be sent; some are dropped")
            return
        self._bytes_in += size
        self._spans.append((span, size))
        if waiting < BATCH_BYTES <= waiting + size:
            self._wake()

    def losses_to_repair(self) -> int:
        """Give the count of losses, but hold it back while there is no room for what would be sent again."""
        if self._bytes_in - self._bytes_out < QUEUE_BYTES // 2:
            self._losses_told = self.losses.count
        return self._losses_told

    def flush(self, sleep: Callable[[float], object] | None = None) -> bool:
        """Wait for the queue to empty, as long as the destination keeps taking spans."""
        sleep = sleep or threading.Event().wait  # which lets other greenlets run
        backlog.settle()
        started, losses = time.monotonic(), self.losses.count
        number = self._flushes = self._flushes + 1
        self._wake()
        while self._emptied < number:
            if time.monotonic() - max(started, self._sent_at) > self._destination.patience:
                self._destination.complain(UnavailableError(self._trouble or "no answer"))
                return False
            sleep(_POLL_SECONDS)
        return self.losses.count == losses

    def close(self) -> bool:
        """Flush with no other greenlet running, and account for what stays unsent."""
        if not (flushed := self.flush(time.sleep)):
            for batch in reversed(list(self._batches)):
                self.losses.add(batch, may_have_arrived=True)
            self.losses.add([span for span, _ in self._spans.copy()])
        # A destination that took nothing has no run to correct, and has been complained of.
        if self._sent_at and self.losses.count:
            warn_once("losses", f"spans that were not delivered: {self.losses.count:,}")
            if notes := self.losses.waiting():
                self._destination.leave(notes)
        return flushed

    def _wake(self) -> None:
        with suppress(RuntimeError):  # it has been woken already
            self._asleep.release()

    def _work(self) -> None:
        tried = 0
        while True:
            self._asleep.acquire(timeout=INTERVAL_SECONDS)
            flushes = self._flushes
            backlog.settle()
            if flushes == tried and time.monotonic() < self._retry_at:
                continue
            tried = flushes
            try:
                self._send_waiting()
                self._send_notes()
                self._emptied, self._pause, self._trouble = flushes, 0, ""
            except UnavailableError as error:
                self._trouble = str(error)
                self._pause = min(self._pause * 2 + 0.5, _LONGEST_PAUSE_SECONDS)
                asked = min(error.retry_after, _LONGEST_ASKED_PAUSE_SECONDS)
                self._retry_at = time.monotonic() + max(self._pause, asked)
                if self._pause == _LONGEST_PAUSE_SECONDS:
                    self._destination.complain(error)

    def _send_waiting(self) -> None:
        due = self._bytes_in
        while self._batches or (self._spans and self._bytes_taken < due):
            if not self._batches:
                self._take()
            self._send_batch()
            if not self._batches:
                self._bytes_out = self._bytes_taken
        if self._bytes_in - self._bytes_out >= BATCH_BYTES:
            self._wake()

    def _take(self) -> None:
        batch: list[Span] = []
        self._batches.append(batch)
        self._taken_at = time.monotonic()
        full = self._bytes_taken + BATCH_BYTES
        while self._spans and (not batch or self._bytes_taken + self._spans[0][1] <= full):
            span, size = self._spans.popleft()
            self._bytes_taken += size
            batch.append(span)
            with contained("describing a span"):
                span.complete()

    def _send_batch(self) -> None:
        batch = self._batches[-1]
        match error := self._try(batch):
            case UnavailableError() if time.monotonic() - self._taken_at < RETRY_SECONDS:
                raise error
            case TooLargeError() if half := len(batch) // 2:
                self._batches[-1:] = batch[half:], batch[:half]
                return
            case TooLargeError():
                span = batch[0]
                warn_once("size", f"the collector refused span {span.name!r} of about {span.size:,} bytes as too large")
            case Exception():
                self._destination.complain(error)
        self._batches.pop()
        if error:
            self.losses.add(batch, may_have_arrived=isinstance(error, UnavailableError))

    def _send_notes(self) -> None:
        while not self._refuses_notes and (notes := self.losses.waiting()[:_NOTES_IN_BATCH]):
            error = self._try(notes)
            if isinstance(error, UnavailableError):
                raise error
            if error:
                self._refuses_notes = True
            else:
                self.losses.forget(notes)

    def _try(self, spans: list[Span]) -> Exception | None:
        with contained("sending spans"):
            try:
                self._destination.send(spans)
            except (UnavailableError, RefusedError) as error:
                return error
            self._sent_at, self._refuses_notes = time.monotonic(), False
            return None
        return RefusedError("a fault in spinwatch")


class Losses:
    """It counts dropped spans in one small span for each run: a note that is sent in their place.

    A note's parent is one of the dropped spans, so a run is still seen as whole if they were stored after all.
    """

    def __init__(self) -> None:
        self.count = 0
        self._notes: dict[str, Span] = {}

    def add(self, spans: Iterable[Span], *, may_have_arrived: bool = False) -> None:
        """`may_have_arrived` is for the spans of one request that got no answer."""
        earlier = set(self._notes) if may_have_arrived else ()
        for span in spans:
            self.count += 1
            if span.trace_id in self._notes or len(self._notes) < _MOST_NOTES:
                note = self._notes.get(span.trace_id) or _empty_note(span)
                # No one span speaks for two requests.
                witness = new_id(8) if span.trace_id in earlier else span.span_id
                counted = note.attributes | {attr.DROPPED_SPANS: note.attributes[attr.DROPPED_SPANS] + 1}
                self._notes[span.trace_id] = replace(note, parent_id=witness, attributes=counted)

    def waiting(self) -> list[Span]:
        return list(self._notes.values())

    def forget(self, sent: list[Span]) -> None:
        """A note that has changed since is sent again, and replaces itself."""
        for note in sent:
            if self._notes[note.trace_id] is note:
                del self._notes[note.trace_id]


def _empty_note(dropped: Span) -> Span:
    labels = {key: dropped.attributes.get(key) for key in (attr.AGENT, attr.AGENT_VERSION)}
    return Span(
        trace_id=dropped.trace_id,
        span_id=new_id(8),
        parent_id=dropped.span_id,
        name="dropped spans",
        start_ns=dropped.end_ns,
        end_ns=dropped.end_ns,
        attributes=labels | {attr.DROPPED_SPANS: 0},
    )
