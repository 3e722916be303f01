"""Which runs hold the words of a search, and where."""

import re
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from spinwatch_queries.reads import runs
from spinwatch_queries.reads.runs import Extent, RunLine, RunPage
from spinwatch_queries.reads.scope import SPAN_HAS_WORDS, TEXT_HAS_WORDS, ReadScope, Selection, query
from spinwatch_queries.span import Said
from spinwatch_queries.store import Store
from spinwatch_queries.summary import RunSummary

COMMON_ROWS, MOST_LEADING = 200_000, 1000

# These split words as the text indexes do, where each Chinese or Japanese character is a word.
_LETTER = r"[0-9A-Za-z\x80-\u1fff\ua000-\U0010ffff]"
_WORD = re.compile(rf"{_LETTER}+|[\u2000-\u9fff]")
_DAY_NS = 86_400 * 10**9
_IN_RUNS = "run_id IN {run_ids:Array(String)}"
_IN_DAYS = f"{_IN_RUNS} AND intDiv(start_ns, {_DAY_NS}) IN {{days:Array(Int64)}}"
_SPANS, _TEXTS = f"{_IN_DAYS} AND {SPAN_HAS_WORDS}", f"{_IN_RUNS} AND {TEXT_HAS_WORDS}"


class Match(msgspec.Struct):
    run_id: str
    id: str  # of a span, or of a prompt's segment
    parts: list[str]  # its texts
    in_conversation: bool = True


def page(store: Store, scope: ReadScope, selection: Selection, limit: int, offset: int = 0) -> RunPage:
    """This is `runs.page`, but a very common word is sought in the first runs alone, if those fill the page.

    Counting all of its runs would read the run id of every span.
    """
    rows, of_all = _rows_with(store, selection.search) if selection.search else (0, 0)
    if rows > COMMON_ROWS:
        most = min(round(1.5 * (offset + limit) * of_all / rows), offset + MOST_LEADING)
        leading = runs.leading(store, scope, msgspec.structs.replace(selection, search=""), most)
        text = f"SELECT run_id FROM run_rows FINAL WHERE {_IN_RUNS} AND {query('search', spans=_SPANS, texts=_TEXTS)}"
        matching = set(store.column(text, _bound(leading, selection.search)))
        found = [run.run_id for run in leading if run.run_id in matching]
        if len(found) > offset + limit:
            return RunPage(runs.lines(store, found[offset : offset + limit]), len(found), len(leading) < most)
    return runs.page(store, scope, selection, limit, offset)


def first_matches(store: Store, listed: Sequence[RunLine], words: str) -> dict[str, Match]:
    """Find a match for each run id. What was said and done comes before what a program puts in every prompt."""
    text = query("first_matches", spans=_SPANS)
    said = {"prompt": Said.PROMPT.value, "said": [said.value for said in Said]}
    found = {match.run_id: match for match in store.rows(Match, text, _bound(listed, words) | said)}
    if rest := [run for run in listed if run.run_id not in found or not found[run.run_id].in_conversation]:
        text = f"""
            SELECT run_id, segment AS id, [text] AS parts FROM texts FINAL WHERE {_TEXTS}
            ORDER BY NOT startsWith(segment, 'U'), segment LIMIT 1 BY run_id
        """
        found |= {match.run_id: match for match in store.rows(Match, text, _bound(rest, words))}
    return found


def all_matches(store: Store, run: RunSummary, words: str) -> set[str]:
    """Return the ids of the run's spans and segments that hold all the words."""
    text = f"""
        SELECT span_id FROM span_rows FINAL WHERE {_SPANS}
        UNION ALL SELECT segment FROM texts FINAL WHERE {_TEXTS}
    """
    return set(store.column(text, _bound([run], words)))


@lru_cache(maxsize=16)
def any_word(words: str) -> re.Pattern[str]:
    """Match the search as it was typed, or any of its words, in the pattern's one group."""
    each = _WORD.findall(words)
    either = "|".join(map(re.escape, [words.strip(), *each])) if each else "(?!)"
    edge = f"(?!(?<={_LETTER}){_LETTER})"
    return re.compile(f"{edge}({either}){edge}", re.IGNORECASE)


def _rows_with(store: Store, words: str) -> list[int]:
    """Count the spans and texts with the words, and then all of them. The indexes answer this by themselves."""
    text = f"""
        SELECT
            (SELECT count() FROM span_rows WHERE {SPAN_HAS_WORDS}) + (SELECT count() FROM texts WHERE {TEXT_HAS_WORDS})
                AS found,
            (SELECT count() FROM span_rows) + (SELECT count() FROM texts) AS every
    """
    return store.column(text, {"search": words})


def _bound(listed: Sequence[Extent | RunLine | RunSummary], words: str) -> dict[str, object]:
    days = {day for run in listed for day in range(run.start_ns // _DAY_NS, run.end_ns // _DAY_NS + 1)}
    return {"run_ids": [run.run_id for run in listed], "days": list(days), "search": words}
