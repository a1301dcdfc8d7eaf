"""Messages between the workers of one crew, carried by Dask's own connections."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import Future
from typing import Any, NamedTuple

from distributed import Status, Worker
from distributed.protocol import to_serialize

_POLL_SECONDS = 0.1


class Seat(NamedTuple):
    """Where a member of a crew is: its worker's address, and its actor's key."""

    address: str
    key: str


class CrewBrokenError(Exception):
    """A member cannot be reached, or the crew was dismissed."""


class Post:
    """One member's end. `send` and `receive` run on its thread, and `deliver` on the event loop."""

    def __init__(self, worker: Worker, seats: list[Seat], rank: int) -> None:
        self._worker, self._seats, self._rank = worker, seats, rank
        self._n_sent: Counter[int] = Counter()
        self._n_received: Counter[int] = Counter()
        # Messages are numbered, since they may take different connections.
        self._arrived: dict[tuple[int, int], bytes] = {}
        self._change = threading.Condition()
        self._failure: BaseException | None = None

    def send(self, to: int, message: bytes) -> None:
        """Start a message on its way."""
        sending = self._carry(self._seats[to], self._n_sent[to], message)
        self._n_sent[to] += 1
        sent = asyncio.run_coroutine_threadsafe(sending, self._worker.loop.asyncio_loop)
        sent.add_done_callback(self._note_failure)

    def deliver(self, sender: int, number: int, message: bytes) -> None:
        """Take in a message."""
        with self._change:
            self._arrived[sender, number] = message
            self._change.notify()

    def receive(self, sender: int) -> bytes:
        """Wait for a member's next message, for as long as the crew lasts."""
        wanted = (sender, self._n_received[sender])
        self._n_received[sender] += 1
        with self._change:
            while wanted not in self._arrived:
                if self._failure is not None or not self._is_seated():
                    raise CrewBrokenError(repr(self._failure))
                self._change.wait(_POLL_SECONDS)
            return self._arrived.pop(wanted)

    def _is_seated(self) -> bool:
        is_open = self._worker.status not in (Status.closing, Status.closed)
        return is_open and self._seats[self._rank].key in self._worker.state.actors

    async def _carry(self, seat: Seat, number: int, message: bytes) -> None:
        # An `Actor` handle would start a client on this worker, which outlives the fit.
        await self._worker.rpc(seat.address).actor_execute(
            actor=seat.key,
            function="deliver",
            args=[self._rank, number, to_serialize(message)],
            reply=False,  # The caller notices a lost worker.
        )

    def _note_failure(self, sent: Future[Any]) -> None:
        if not sent.cancelled() and sent.exception() is not None:
            self._failure = sent.exception()
