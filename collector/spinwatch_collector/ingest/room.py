"""The memory that requests may hold between them, from their first byte until their answer."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from spinwatch_collector import limits
from spinwatch_queries.errors import StoreUnavailable

_REQUEST_OVERHEAD = 128 * 2**10  # its connection's buffers; this also bounds the number of requests


class Share:
    def __init__(self, room: "Room") -> None:
        self._room = room
        self.held = 0

    def take(self, size: int) -> None:
        # A request that is alone always fits, so that the largest ones cannot starve.
        if self._room.held + size > limits.IN_FLIGHT_BYTES and self._room.held > self.held:
            raise StoreUnavailable("The collector is overloaded. Send the request again in a moment.")
        self.held += size
        self._room.held += size


class Room:
    def __init__(self) -> None:
        self.held = 0
        self._closed = False
        self._emptied = asyncio.Event()

    @contextmanager
    def share(self) -> Iterator[Share]:
        if self._closed:
            raise StoreUnavailable("The collector is shutting down.")
        share = Share(self)
        share.take(_REQUEST_OVERHEAD)
        try:
            yield share
        finally:
            self.held -= share.held
            if self._closed and not self.held:
                self._emptied.set()

    async def close(self) -> None:
        self._closed = True
        if self.held:
            await self._emptied.wait()
