"""How a Claude Code session stands, for its status line. Nothing here may import the store, Typer or pydantic."""

from pathlib import Path
from typing import NamedTuple

from spinwatch.core.progress.verdicts import Reason
from spinwatch.core.usage import Usage
from spinwatch_collector.service.live_session import saved
from spinwatch_collector.service.live_session.reader import RECENT_SPANS, SessionReader, recognise
from spinwatch_collector.service.live_session.settings import Settings
from spinwatch_queries import doubts, units
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.progress import progress_of

_BETWEEN_REPEATS = (Reason.CHANGE, Reason.LOOK)  # A loop of edits and failures has these too.
_MOST_BETWEEN = 3


class Context(NamedTuple):
    """The next prompt, before anything is added to it."""

    tokens: int
    cached_usd: float | None
    cold_usd: float | None
    cold_at: float | None  # in seconds since 1970


class Standing(NamedTuple):
    cost_usd: float | None
    cost_is_lower_bound: bool
    cost_is_estimate: bool
    context: Context | None  # unknown between a compaction and the next call
    repeats: int  # of a stall in progress


def standing(transcript: Path) -> Standing | None:
    """Give None before the session's first model call."""
    settings = Settings()
    name = saved.name(transcript.absolute(), settings.name)
    reader: SessionReader | None = saved.load(name)
    if not (reader and reader.can_go_on()):
        if not (source := recognise(transcript.absolute())):
            return None
        reader = SessionReader(source)
    if reader.read(settings):
        saved.save(name, reader)
    settings.save()
    run = RecordedRun(reader.latest_run())
    if not run.calls:
        return None
    doubted = doubts.of_run(run)
    own = [call for call in run.chats if call.agent == run.agent and call.input_tokens]
    return Standing(
        cost_usd=units.total(call.cost_usd for call in run.calls),
        cost_is_lower_bound=doubted.lower_bound or reader.is_damaged,
        cost_is_estimate=doubted.estimate,
        context=_context(own[-1], settings) if own and not reader.is_compacted else None,
        repeats=_repeats(RecordedRun(run.spans[-RECENT_SPANS:]), settings),
    )


def _context(call: Span, settings: Settings) -> Context:
    tokens = (call.context_tokens or call.input_tokens or 0) + (call.output_tokens or 0)
    lifetime = cache.rules_of(call).lifetime_seconds if call.cache_read_tokens or call.cache_write_tokens else None
    _, tariff = settings.tariff(call.provider, call.server, call.model, call.service_tier, call.start_ns, call.region)
    long = tokens if (lifetime or 0) >= cache.HOUR else 0
    cached = Usage(input_tokens=tokens, cache_read_tokens=tokens if lifetime else 0)
    cold = Usage(input_tokens=tokens, cache_write_tokens=tokens, long_cache_write_tokens=long)
    cached_usd, cold_usd = (tariff.charge(usage, call.seconds).usd if tariff else None for usage in (cached, cold))
    return Context(tokens, cached_usd, cold_usd, call.start_ns / 1e9 + lifetime if lifetime else None)


def _repeats(run: RecordedRun, settings: Settings) -> int:
    for verdict in reversed(progress_of(run, settings.exempt_tools).verdicts[-_MOST_BETWEEN - 1 :]):
        if verdict.reason not in _BETWEEN_REPEATS:
            return verdict.repeats if verdict.repeats >= settings.stall_steps else 0
    return 0
