"""A span while its dialects are being read, and the list of those dialects."""

from collections.abc import Callable
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from spinwatch.core import attributes as names
from spinwatch_collector.inputs.raw_span import RawSpan
from spinwatch_queries.span import Kind

# The collector reads these standard names, and spinwatch's own instrumentation has no use for them.
INPUT_MESSAGES = "gen_ai.input.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
TOTAL_TOKENS = "gen_ai.usage.total_tokens"
CACHE_MARKER = "cache_control"  # one that stands for the whole request

# OpenInference and Langfuse name the kinds of span alike.
_OPERATIONS = {
    "llm": "chat",
    "generation": "chat",
    "embedding": "embeddings",
    "tool": "execute_tool",
    "agent": "invoke_agent",
    "guardrail": "apply_guardrail",
}


class Draft:
    __slots__ = ("counts_tools", "events", "implied", "kept", "kind", "raw", "values")

    def __init__(self, raw: RawSpan) -> None:
        self.raw = raw
        self.values = raw.attributes.copy()  # as sent, and under the standard names
        self.kept = raw.attributes.copy()  # as sent, less the content that has moved elsewhere
        self.events = raw.events
        self.kind: Kind | None = None  # It is set where a dialect knows better than the standard names can say.
        self.counts_tools = False  # whether it would show the use of a tool that the provider runs and bills
        self.implied: list[RawSpan] = []  # things that happened and have no span of their own

    def text(self, name: str) -> str:
        value = self.values.get(name)
        return value if isinstance(value, str) else ""

    def offer(self, name: str, value: object) -> None:
        """Give a value under a standard name, unless the sender already has."""
        if value is not None and self.values.get(name) is None:
            self.values[name] = value

    def take(self, name: str) -> Any:
        """Return content that will be stored in a column or in `texts`, and so not among the attributes."""
        self.kept.pop(name, None)
        return self.values.get(name)

    def take_step(self, arguments: str, result: str) -> None:
        self.offer(names.TOOL_ARGUMENTS, self.take(arguments))
        self.offer(names.TOOL_RESULT, self.take(result))

    def take_kind(self, kind: str, given: str, returned: str) -> None:
        """`given` and `returned` name the attributes that hold the input and the output of every kind of span."""
        self.offer(names.OPERATION, _OPERATIONS.get(kind, "chain"))
        if kind == "tool":
            self.take_step(given, returned)
        elif kind == "agent":
            self.offer(names.AGENT, self.raw.name)

    def offer_guard(self, name: object, verdict: str | None, reason: object) -> None:
        self.kind = "guard"
        self.offer(names.GUARD_NAME, name)
        self.offer(names.GUARD_VERDICT, verdict)
        self.offer(names.GUARD_REASON, reason)

    def imply(self, name: str, identity: str, time_ns: int, attributes: dict[str, Any], *shared: str) -> None:
        """Add a span beside this one, with its agent and `shared` attributes. One `identity` gives one span."""
        self.implied.append(
            RawSpan(
                trace_id=self.raw.trace_id,
                span_id=xxh3_64_hexdigest(identity.encode()),
                parent_id=self.raw.parent_id,
                name=name,
                start_ns=time_ns,
                end_ns=time_ns,
                attributes={key: self.values[key] for key in (names.AGENT, *shared) if key in self.values} | attributes,
                scope=self.raw.scope,
            )
        )


Reader = Callable[[Draft], None]


class Dialect(NamedTuple):
    markers: tuple[str, ...]  # the names of the attributes and events that give it away
    renames: dict[str, list[str]]  # by standard name: the sender's names, of which the first that it has wins
    read: Reader  # It runs after the renames.


DIALECTS: list[Dialect] = []


def dialect(*markers: str, renames: dict[str, list[str]] | None = None) -> Callable[[Reader], None]:
    return lambda read: DIALECTS.append(Dialect(markers, renames or {}, read))
