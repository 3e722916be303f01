"""Find the files under some paths, tell their formats by their content, and put together those that are one run."""

import os
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from spinwatch.core import json_text
from spinwatch_collector.inputs.files import formats
from spinwatch_collector.inputs.files.formats import KINDS, atif, chat_messages, codex_exec, otlp
from spinwatch_collector.inputs.files.source import File, Observer, Source, Unreadable, first_lines
from spinwatch_queries.errors import UserError

HEAD_BYTES = 2**16
_OBJECT_LINE = re.compile(rb'^(?:\xef\xbb\xbf)?\s?\{\s*"', re.MULTILINE)
_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*\{")
_DOCUMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_FORMATS = [import_module(module.name) for module in pkgutil.walk_packages(formats.__path__, f"{formats.__name__}.")]
_FORMATS.sort(key=lambda module: module is chat_messages)  # Other formats have messages too, so it is asked last.


class Survey(NamedTuple):
    sources: list[Source]
    skipped: int  # files of other kinds in the folders, and second accounts of a run


class UnknownKind(Unreadable):
    pass


class _Unrecognised(Observer):
    def damage(self, path: Path, line: int | None, reason: str) -> None:
        raise UnknownKind(f"{f'line {line} is ' if line else ''}{reason}, so it is not {KINDS}")


def survey(paths: Sequence[Path], observer: Observer) -> Survey:
    """A bad named file is an error before anything is stored; in a folder it is passed over."""
    found: dict[str, Source | None] = {}
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where a parent folder cannot be searched)
            for inner in files_under(path, observer):
                found.setdefault(os.path.realpath(inner), recognise_in_folder(inner, observer))
        else:
            for source in _with_subagents(path, observer):
                found.setdefault(os.path.realpath(source.path), source)
    if not (sources := arranged(filter(None, found.values()))):
        raise UserError(f"No file in {', '.join(map(str, paths))} is {KINDS}.")
    return Survey(sources, skipped=max(len(found) - sum(len(source.paths) for source in sources), 0))


def files_under(folder: Path, observer: Observer) -> Iterator[Path]:
    def report(error: OSError) -> None:
        observer.damage(Path(error.filename), None, str(error.strerror))

    for parent, folders, names in os.walk(folder, onerror=report):
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names))


def recognise(path: Path) -> Source:
    """Ask the formats about the first bytes, then about each of the first lines, then about the whole document."""
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 (Path.exists raises for a folder that is closed)
        raise UnknownKind("it is a pipe or a device; save it to a file first")
    with File(path).open() as stream:
        head = stream.read(HEAD_BYTES)
    if not head.strip():
        raise UnknownKind("it is empty")
    source = _ask("from_bytes", [head], path)
    if not source and _OBJECT_LINE.search(head) and not _ARRAY.match(head):
        records = (json_text.parsed_object(line.decode("utf-8-sig", "replace")) for line in first_lines(path))
        source = _ask("from_line", records, path)
    if not source and _DOCUMENT.match(head):
        if otlp.starts_json(head):  # It may be too large to read whole, which is then the cause to name.
            return Source(path, otlp.read_documents)
        try:
            document = File(path, _Unrecognised()).document()
        except Unreadable as error:
            raise UnknownKind(str(error)) from None
        source = _ask("from_document", [document], path)
    if not source:
        raise UnknownKind(f"it is not {KINDS}; text must be UTF-8")
    return source


def recognise_in_folder(path: Path, observer: Observer) -> Source | None:
    try:
        with suppress(UnknownKind):
            return recognise(path)
    except Unreadable as error:
        observer.damage(path, None, str(error))
    return None


def arranged(found: Iterable[Source]) -> list[Source]:
    """Subagents join their session. The newest session goes first, but never before one whose history it copies.

    So a call counts where it was made, and a batch holds few days, each of which is a write of its own to the store.
    """
    ordered: dict[Path, Source] = {}
    sessions: dict[tuple[str, str], Path] = {}
    for source in sorted(_without_conversions(list(found)), key=_originals_first):
        main = sessions.get((source.program, source.opening.session)) if source.opening.session else None
        if main and source.opening.is_subagent:
            ordered[main] = ordered[main]._replace(companions=(*ordered[main].companions, source.path))
            sessions.setdefault((source.program, source.opening.thread), main)
        elif source.possible_subagent_files:
            ordered[source.path] = source
            for session in source.sessions:
                sessions.setdefault((source.program, session), source.path)
        elif not main:  # A stream of a session whose transcript is here adds nothing.
            ordered[source.path] = source
    return sorted(ordered.values(), key=lambda source: source.opening.began, reverse=True)


def _ask(question: str, starts: Iterable[object], path: Path) -> Source | None:
    asks = [ask for module in _FORMATS if (ask := vars(module).get(question))]
    return next(filter(None, (ask(start, path) for start in starts for ask in asks)), None)


def _with_subagents(path: Path, observer: Observer) -> Iterator[Source]:
    try:
        source = recognise(path)
    except Unreadable as error:
        raise UserError(f"Cannot read {path}: {error}.") from None
    yield source
    if source.possible_subagent_files and not source.opening.is_subagent:
        sessions = source.sessions
        for candidate in source.possible_subagent_files(path, source.sessions):
            other = recognise_in_folder(candidate, observer)
            if other and other.opening.is_subagent and other.opening.session in sessions:
                sessions.add(other.opening.thread)
                yield other


def _without_conversions(sources: list[Source]) -> list[Source]:
    """Harbor keeps an agent's own log beside the `trajectory.json` that it makes of it, and what Codex printed.

    Each of these says more than the next, so only the first that is there is read.
    """
    converted = [source for source in sources if source.reader is atif.read and source.path.name == "trajectory.json"]
    if not converted:
        return sources
    printed = [source for source in sources if source.reader is codex_exec.Events]
    logs = [source for source in sources if source.reader not in (atif.read, codex_exec.Events)]
    own = {(log.program, folder) for log in logs for folder in log.path.parents}
    places = {(source.program, source.path.parent) for source in converted}
    lesser = {source.path for source in converted if (source.program, source.path.parent) in own}
    lesser |= {source.path for source in printed if (source.program, source.path.parent) in places}
    return [source for source in sources if source.path not in lesser]


def _originals_first(source: Source) -> tuple[bool, bool, bool, str, float]:
    if not (opening := source.opening).session:
        return False, False, False, "", 0
    with suppress(OSError):
        is_stream, written = not source.possible_subagent_files, source.path.stat().st_mtime
        return is_stream, opening.is_subagent, opening.is_copy, opening.thread, written  # Threads' ids sort by time.
    return True, True, True, "", 0
