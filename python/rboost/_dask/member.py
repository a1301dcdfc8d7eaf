"""The actor that serves one fit on one worker."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
from distributed import get_worker
from distributed.core import error_message

from rboost import _core
from rboost._dask.partitions import Plan
from rboost._dask.post import CrewBrokenError, Post, Seat
from rboost._dask.shard import Shard
from rboost._messages import collecting_warnings
from rboost._params import Parameters
from rboost._team import Team


class Handle(NamedTuple):
    """Stands for the object that each member has built under this number."""

    number: int


class Reply(NamedTuple):
    """What came of a command. Only the first member sends its value, since all have the same."""

    value: Any
    warnings: list[str]
    error: bytes | None = None
    trace: str = ""


class Member:
    """Holds some partitions. Dask drops it, and so ends its thread, when the caller lets it go."""

    def __init__(self, held: dict[int, Any], seats: list[Seat], rank: int) -> None:
        worker = get_worker()
        self._held, self._rank, self._size = held, rank, len(seats)
        self._n_threads = worker.state.nthreads
        self._post = Post(worker, seats, rank)
        self._shard: Shard | None = None
        self._built: dict[Handle, Any] = {}
        # Dask's one thread for all actors would let two fits wait for each other forever.
        self._thread = ThreadPoolExecutor(1, "rboost-member")

    async def deliver(self, sender: int, number: int, message: bytes) -> None:
        """Take in another member's message."""
        self._post.deliver(sender, number, bytes(message))

    async def obey(self, command: bytes) -> bytes:
        """Run a pickled method and its arguments, and return the pickled `Reply`."""
        return await asyncio.wrap_future(self._thread.submit(self._obey, command))

    def _obey(self, command: bytes) -> bytes:
        with collecting_warnings() as warnings:
            try:
                method, arguments = cloudpickle.loads(command)
                if self._shard is None and method is not Member.join:
                    raise CrewBrokenError("a worker was restarted")
                value = method(self, *arguments)
                reply = Reply(None if self._rank else value, warnings)
            except BaseException as error:  # Even a user's SystemExit must reach the caller.
                message = error_message(error)
                reply = Reply(None, warnings, message["exception"].data, message["traceback_text"])
        return bytes(cloudpickle.dumps(reply))

    def join(self, plans: list[Plan], *how: Any) -> None:
        """Read the partitions."""
        core = _core.Team(self._rank, self._size, self._post) if self._size > 1 else None
        self._shard = Shard(Team([plan.rows for plan in plans], core), plans, self._held, *how)

    def build(self, handle: Handle, kind: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        """Make an object on these rows."""
        self._built[handle] = kind(self._shard, *map(self._localised, arguments))

    def call(self, handle: Handle, method: str, arguments: tuple[Any, ...]) -> Any:
        """Call a method of an object that was built."""
        return getattr(self._built[handle], method)(*arguments)

    def _localised(self, argument: Any) -> Any:
        if isinstance(argument, Parameters) and argument.n_jobs is None:
            return replace(argument, n_jobs=self._n_threads)
        return self._built[argument] if isinstance(argument, Handle) else argument
