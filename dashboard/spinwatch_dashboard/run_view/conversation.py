"""A run as it reads: what each prompt added, the replies, and tool calls with their arguments and results."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from spinwatch_dashboard import firings, url, words
from spinwatch_dashboard.run_view.story import Story, message_link, show_page, span_link
from spinwatch_dashboard.text import readable, unescaped
from spinwatch_dashboard.ui import Content, aside, badge, empty, is_saving, link_here, show, tag
from spinwatch_queries import units
from spinwatch_queries.reads import run as reads
from spinwatch_queries.reads import search
from spinwatch_queries.span import Said, Span

PAGE_SIZE, READ_AT_ONCE = 20, 500
MESSAGES, MORE_MESSAGES = 12, 100  # shown of one prompt, and added by a click; a run can begin with a long history
HEAD = ("tools", "system")
FOLDED_CHARS, FOLDED_LINES = 1200, 14
ROLES = {
    "tools": "Tool definitions",
    "system": "System prompt",
    "user": "User",
    "assistant": "Assistant",
    "result": "Tool result",
}
SPEAKERS = {said.value: ROLES["user"] if said == Said.PROMPT else said.capitalize() for said in Said}


class Message(NamedTuple):
    id: str  # of its span or its segment
    speaker: Content
    body: Content
    style: str = ""


def draw(story: Story, turn: int) -> None:
    if not (events := _events(story)):
        empty("No conversation", "This run has no model or tool calls.")
        return
    at, sought = url.get("at"), url.get("q").strip()
    places = _places(story, events) if at or sought else {}
    found = search.all_matches(story.reader.store, story.summary, sought) if sought else set()
    matches = list(dict.fromkeys(own for id_, (own, _) in places.items() if id_ in found))
    # A conversation is read from its start, unless a finding or the address points into it.
    is_pointed_at = turn > 1 and (story.summary.findings or url.get("turn") or url.get("span"))
    target, focus = places.get(at) or ("", story.position(events, turn) if is_pointed_at else 0)
    show_page(story, events, PAGE_SIZE, focus, lambda rows: _page(story, events[rows], target, matches))


def draw_whole(story: Story) -> None:
    events = _events(story)
    show(_page(story, events[start : start + READ_AT_ONCE]) for start in range(0, len(events), READ_AT_ONCE))


def _events(story: Story) -> list[Span]:
    run = story.run
    spoken = [span for span in run.spans if span.kind == "other" and span.name in SPEAKERS]
    judged = [guard for guard in run.guards if guard.kind == "guard" and guard.verdict != "pass"]
    events = [*spoken, *run.calls, *run.steps, *judged, *run.checks, *run.brakes]
    return sorted(events, key=lambda span: span.start_ns)


def _is_turn(story: Story, span: Span) -> bool:
    return bool((turn := story.run.turn_of.get(span.span_id)) and turn.call is span)


def _places(story: Story, events: Sequence[Span]) -> dict[str, tuple[str, int]]:
    """Map the id of each segment, span and copy, in reading order, to its message's id and its event's index."""
    places: dict[str, tuple[str, int]] = {}
    for index, span in enumerate(map(reads.header, events)):
        for segment in _news(story, span):
            places.setdefault(segment, (segment, index))
        places |= dict.fromkeys(filter(None, (span.span_id, span.input_from, span.output_from)), (span.span_id, index))
    return places


def _page(story: Story, listed: Sequence[Span], target: str = "", matches: Sequence[str] = ()) -> Iterator[Content]:
    """`target` and `matches` are ids of messages. The browser unfolds the target, and keeps its place by the ids."""
    content = story.reader.content(listed)
    added = {span.span_id: _shown(span, _news(story, span), target) for span in listed}
    texts = story.reader.texts(one for shown in added.values() for one in shown if isinstance(one, str))
    for span in listed:
        prompt = [_segment(one, texts) if isinstance(one, str) else one for one in added[span.span_id]]
        for message in [*prompt, _event(story, span, content[span.span_id])]:
            speaker = tag("div.speaker.muted.small", message.speaker, _among(matches, message.id))
            body = tag("div", message.body)
            drawn = tag(f"div.message{message.style}", speaker, body, id=f"{span.span_id}-{message.id}")
            yield tag("div.target", drawn, id=url.get("at")) if message.id == target else drawn


def _among(matches: Sequence[str], message_id: str) -> Content:
    if message_id not in matches:
        return None
    place = matches.index(message_id)
    previous = message_link("Previous", matches[place - 1]) if place else None
    following = message_link("Next", matches[place + 1]) if place + 1 < len(matches) else None
    return tag("div", f"Match {place + 1:,} of {len(matches):,}", aside(previous, following))


def _news(story: Story, span: Span) -> list[str]:
    """Return what a turn's prompt added, less what is already shown: its head, the last reply and the tool results."""
    if not _is_turn(story, span):
        return []
    turn = story.run.turn_of[span.span_id]
    told = {}
    if earlier := turn.earlier:
        told["assistant"] = bool(reads.header(earlier.call).output_from or earlier.steps)
        told["result"] = any(reads.header(step).output_from for step in earlier.steps)
    head = (earlier or story.run.turns[turn.number - 2]).prompt.head if turn.number > 1 else ()
    return [segment for segment in turn.added if segment not in head and not told.get(reads.role(segment))]


def _shown(call: Span, added: list[str], target: str) -> Sequence[str | Message]:
    """Keep the tools, the system prompt and the latest segments, with a link in place of those between them."""
    if is_saving():
        return added
    head = list(takewhile(lambda segment: reads.role(segment) in HEAD, added))[:MESSAGES]
    rest = added[len(head) :]
    most = url.number("messages", MESSAGES) if url.get("history") == call.span_id else MESSAGES
    most = max(most, len(rest) - rest.index(target)) if target in rest else most
    if (hidden := len(rest) - most) <= 0:
        return added
    more = min(hidden, MORE_MESSAGES)
    earlier = link_here(f"Show {units.count(more, 'earlier message')}", history=call.span_id, messages=most + more)
    return [*head, Message("history", "History", [earlier, f" of {hidden:,}" * (hidden > more)]), *rest[-most:]]


def _reply(story: Story, call: Span, output: str) -> Message:
    asked = ", ".join(dict.fromkeys(tool.name for tool in call.requested_tools))
    reply = _text(output) if output else aside(f"Asked for {asked}" if asked else "No text recorded")
    reread = words.kind_badge("cache_reread") if call.span_id in story.rereads else None
    judged = _progress(story, call) if call.span_id in story.stalls or not story.run.steps else None
    flags = tag("span.badges", reread, judged) if reread or judged else None
    return Message(call.span_id, span_link(tag("b", f"Turn {story.run.turn(call):,}"), call), [flags, reply], ".reply")


def _segment(segment: str, texts: Mapping[str, str]) -> Message:
    role = reads.role(segment)
    body = _text(texts[segment], folded=role == "tools") if segment in texts else aside("Text not recorded")
    return Message(segment, ROLES.get(role, "Message"), body)


def _event(story: Story, span: Span, content: reads.Content) -> Message:
    message = partial(Message, span.span_id)
    if _is_turn(story, span):
        return _reply(story, span, content.output)
    if span.kind == "guard":
        return message("Guard", firings.sentence(span))
    if span.kind == "verify":
        outcome = badge("Failed", "waste") if span.verdict == "reject" else badge("Passed")
        return message("End-state check", [outcome, tag("b", span.subject)])
    if span.kind == "brake":
        return message("Brake", [tag("b", span.subject), span.reason and f": {span.reason}"])
    if span.kind == "other" and content.input.startswith("<bash-stdout>"):
        return message("Command output", _text(content.input, "pre.result"))
    if span.kind == "other":
        return message(SPEAKERS[span.name], _text(content.input, folded=span.name != Said.PROMPT))
    result = content.output or span.error
    flags = tag("span.badges", _progress(story, span), badge("Failed", "waste") if span.error else None)
    asked = _text(content.input, "pre") if content.input else None
    answered = _text(result, "pre.result") if result else aside("No result recorded")
    return message("Tool", [span_link(span.subject, span), flags, asked, answered])


def _progress(story: Story, step: Span) -> Content:
    """Why a step was or was not progress is worth saying only in a run that stalled."""
    stalled = words.kind_badge("no_progress") if step.span_id in story.stalls else None
    return [stalled, badge(reason)] if story.stalls and (reason := story.reasons.get(step.span_id)) else stalled


def _text(text: str, element: str = "div.prose", *, folded: bool = False) -> Content:
    whole = tag(element, readable(text) if (plain := unescaped(text)) else aside("Nothing"))
    if not folded and len(text) <= FOLDED_CHARS and text.count("\n") <= FOLDED_LINES:
        return whole
    preview = tag("span.line", plain[:200], dir="auto"), tag("span.muted.number", f"{len(text):,} characters")
    return tag("details.folded", tag("summary.small", preview), whole)
