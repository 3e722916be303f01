"""What a reader is given: the files of a source, unpacked if need be, within the size limits."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedIOBase, BufferedReader, FileIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from spinwatch.core import json_text, packed
from spinwatch_collector.inputs import limits
from spinwatch_collector.inputs.files.conversation import RowQueue
from spinwatch_queries.errors import UserError

RECORD_BYTES = limits.REQUEST_BYTES  # a line, or a file that has to be read whole
FILE_BYTES = 16 * 2**30
EXPANSION = 500  # Real traces shrink 5 to 100 times, and gzip can make one repeated byte 1,000 times smaller.
EXPANSION_GRACE_BYTES = 4 * 2**20
CHUNK_BYTES = 2**20
HEAD_LINES = 1000  # A transcript can open with hundreds of summaries and snapshots.
_TAIL_BYTES = 256
_BUFFER_BYTES = 2**17  # Many lines are longer than the default.
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")  # Half an emoji cannot be encoded again.
_NOT_SPACE = re.compile(r"\S")

Item = TypeVar("Item")


class Opening(NamedTuple):
    """What the first lines of a file say about it."""

    session: str = ""  # of a subagent, that of the run it works for
    is_subagent: bool = False
    is_copy: bool = False  # It may open with the history of another file.
    thread: str = ""  # where a subagent names its parent and not the run: the id that its own subagents name
    began: str = ""  # the time of its first work, in ISO format; empty if it must be read after those that it copies


class Source(NamedTuple):
    """A file of a known format, with those that are read along with it. `formats/__init__.py` describes its reader."""

    path: Path
    reader: Callable[..., Any]
    program: str = ""
    opening: Opening = Opening()
    possible_subagent_files: Callable[[Path, set[str]], list[Path]] | None = None
    companions: tuple[Path, ...] = ()  # the other files, such as its subagents'

    @property
    def paths(self) -> list[Path]:
        return [self.path, *self.companions]

    @property
    def sessions(self) -> set[str]:
        """A resumed transcript opens with lines of the session before it, and is named for its own."""
        opening = self.opening
        return {opening.thread} if opening.thread else {opening.session, self.path.name.partition(".")[0]}


class Unreadable(UserError):
    """The rest of a file cannot be read."""


class Observer:
    """An observer is told how reading goes. This one keeps quiet."""

    def advance(self, disk_bytes: int) -> None:
        pass

    def damage(self, path: Path, line: int | None, reason: str) -> None:
        pass


class Stream:
    def __init__(self, disk: BufferedIOBase, content: BufferedIOBase, observer: Observer) -> None:
        self._disk, self._content, self._observer = disk, content, observer
        self._disk_bytes = self._content_bytes = self._next_check = 0

    def read(self, size: int) -> bytes:
        return self._counted(self._content.read(size))

    def readline(self, size: int) -> bytes:
        return self._counted(self._content.readline(size))

    def _counted(self, data: bytes) -> bytes:
        self._content_bytes += len(data)
        if self._content_bytes >= self._next_check or not data:
            self._next_check = self._content_bytes + CHUNK_BYTES
            self._observer.advance(self._disk.tell() - self._disk_bytes)
            self._disk_bytes = self._disk.tell()
            if self._content_bytes > FILE_BYTES:
                raise Unreadable(f"it unpacks to over {FILE_BYTES >> 30} GiB; split it")
            if self._content_bytes > max(EXPANSION_GRACE_BYTES, EXPANSION * self._disk_bytes):
                raise Unreadable(f"it unpacks to over {EXPANSION} times its size; unpack it first if that is right")
        return data


@dataclass
class File:
    """A file gives its lines once: asking again gives those that were appended since."""

    path: Path
    observer: Observer = field(default_factory=Observer)
    rows: RowQueue = field(default_factory=RowQueue)  # where the rows that are made of it wait
    growing: bool = False  # Then a last line without its end is still being written.
    damaged: bool = False  # whether a line or a part was left out
    cut_short: bool = False  # whether its end could not be reached
    offset: int = 0
    line: int = 0  # the number of the last one that was read
    _tail: tuple[int, int] = 0, xxh3_64_intdigest(b"")  # the size and the hash of the bytes before the offset

    def can_go_on(self) -> bool:
        """Say whether what was read is still in its place. It is not if the file was rewritten, or is packed."""
        size, hash_ = self._tail
        with suppress(OSError), self.path.open("rb") as disk:
            disk.seek(self.offset - size)
            return xxh3_64_intdigest(disk.read(size)) == hash_
        return False

    @contextmanager
    def open(self) -> Iterator[Stream]:
        try:
            if self.path.stat().st_size > FILE_BYTES:
                raise Unreadable(f"it is over {FILE_BYTES >> 30} GiB; split it")
            disk: BufferedReader = BufferedReader(FileIO(self.path), _BUFFER_BYTES)
            with disk, packed.unpacking(disk) as content:
                content.seek(self.offset)
                yield Stream(disk, content, self.observer)
        except packed.Damaged as error:
            raise Unreadable(f"its gzip or zstd data is damaged or cut short ({error})") from None
        except OSError as error:
            raise Unreadable(error.strerror) from None

    def whole(self) -> bytes:
        with self.open() as stream:
            content = stream.read(RECORD_BYTES + 1)
        if len(content) > RECORD_BYTES:
            raise Unreadable(f"it is one document of over {RECORD_BYTES >> 20} MiB; write one request per line instead")
        return content

    def document(self) -> Any:
        return next(self.documents(), None)

    def documents(self) -> Iterator[Any]:
        """Give the file's JSON value, or several in a row, as `cat` and `jq` leave them."""
        content = self.whole()
        try:
            return iter([msgspec.json.decode(content)])  # Most files are one valid value, and this is the fastest way.
        except (ValueError, RecursionError):
            return self._in_a_row(content.decode("utf-8-sig", "replace"))

    def _in_a_row(self, text: str) -> Iterator[Any]:
        decoder, position = json.JSONDecoder(parse_constant=str), 0
        while start := _NOT_SPACE.search(text, position):
            try:
                document, position = decoder.raw_decode(text, start.start())
                if _SURROGATE.search(text, start.start(), position):
                    document = json_text.parsed(text[start.start() : position])
            except (ValueError, RecursionError) as error:
                self.damage(getattr(error, "lineno", None), _explain(error))
                return
            yield document

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Give the lines that are not blank, with their numbers."""
        tail = b""
        try:
            with self.open() as stream:
                while line := stream.readline(RECORD_BYTES + 1):
                    size = len(line)
                    while size > RECORD_BYTES and not line.endswith(b"\n") and (rest := stream.readline(CHUNK_BYTES)):
                        line, size = rest, size + len(rest)
                    if self.growing and not line.endswith(b"\n") and json_text.parsed(line) is None:
                        return
                    self.offset, self.line, tail = self.offset + size, self.line + 1, line[-_TAIL_BYTES:]
                    if size > RECORD_BYTES:
                        self.damage(self.line, f"the line is over {RECORD_BYTES >> 20} MiB")
                    elif not line.isspace():
                        yield self.line, line
        finally:
            self._tail = (len(tail), xxh3_64_intdigest(tail)) if tail else self._tail

    def feed(self, take: Callable[[bytes], object]) -> Iterator[None]:
        """Pass each new line to `take`, which raises ValueError for a damaged one. It yields after every chunk."""
        next_break = self.offset + CHUNK_BYTES
        try:
            for number, line in self.lines():
                try:
                    take(line)
                except ValueError as error:
                    self.damage(number, _explain(error))
                if self.offset >= next_break:
                    next_break = self.offset + CHUNK_BYTES
                    yield
        except Unreadable as error:  # The session's other files are still read.
            self.give_up(error)
        yield

    @contextmanager
    def part(self, name: str, line: int | None = None) -> Iterator[None]:
        """A part of a document that has the wrong shape is damage, and the rest is still read."""
        try:
            yield
        except (ValueError, RecursionError) as error:
            self.damage(line, f"{name}: {_explain(error)}")

    def parts(self, items: object, kind: type[Item], name: str) -> Iterator[tuple[int, Item]]:
        """Give the items of a list with their numbers. One that has the wrong shape is left out as damage."""
        for number, given in enumerate(json_text.as_list(items), 1):
            with self.part(f"{name} {number}"):
                yield number, msgspec.convert(given, kind, strict=False)

    def give_up(self, error: Unreadable) -> None:
        self.cut_short = True
        self.damage(None, str(error))

    def damage(self, line: int | None, reason: str) -> None:
        self.damaged = True
        self.rows.waiting.append(None)
        self.observer.damage(self.path, line, reason)


def first_lines(path: Path) -> Iterator[bytes]:
    return (line for _, line in islice(File(path).lines(), HEAD_LINES))


def _explain(error: Exception) -> str:
    """The standard decoder's own message names a line, which is always 1 when it was given one line."""
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "JSON is nested too deeply" if isinstance(error, RecursionError) else f"{error!s:.200}"
