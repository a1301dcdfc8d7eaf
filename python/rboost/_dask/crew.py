"""The workers that hold one `Dataset`, as the caller commands them and replaces lost ones."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, wait
from typing import Any, Self

import cloudpickle
from distributed import Actor, Future

from rboost._dask.dataset import DaskDataset
from rboost._dask.member import Handle, Member, Reply
from rboost._dask.partitions import Partitions, Plan
from rboost._dask.post import CrewBrokenError, Seat
from rboost._messages import warn

_POLL_SECONDS = 0.25
_MAX_ATTEMPTS = 5

Recipe = Callable[[], tuple[Any, ...]]


class _CommandError(Exception):
    """Carries a `Reply` that has an error."""


class Crew:
    """Every member builds the same objects on its own rows, and gets the same calls on them.

    If a worker is lost, all start anew from the partitions and the objects' recipes, and the call
    is made again. So a recipe must describe its object as the last finished call left it.
    """

    def __init__(self, data: DaskDataset) -> None:
        self._data = data
        self._partitions = Partitions(data.columns)
        self._client = self._partitions.client
        self._recipes: list[tuple[type, Recipe]] = []
        self._seats: list[Seat] = []
        self._futures: list[Future] = []
        self._actors: list[Actor] = []
        self._n_built = 0
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._partitions:
            self._dismiss()

    def add(self, kind: type, recipe: Recipe) -> Handle:
        """Have each member build ``kind(its rows, *recipe())`` before the next call."""
        self._recipes.append((kind, recipe))
        return Handle(len(self._recipes) - 1)

    def call(self, handle: Handle, method: str, *arguments: Any) -> Any:
        """Call a method of every member's object."""
        for _ in range(_MAX_ATTEMPTS):
            try:
                if not self._actors:
                    self._assemble()
                for kind, recipe in self._recipes[self._n_built :]:
                    self._command(Member.build, Handle(self._n_built), kind, recipe())
                    self._n_built += 1
                return self._command(Member.call, handle, method, arguments)
            except CrewBrokenError as error:
                cause = str(error)
                self._dismiss()
                time.sleep(_POLL_SECONDS)  # The scheduler may not know of the loss yet.
        raise RuntimeError(
            f"workers were lost {_MAX_ATTEMPTS} times at the same point of the fit, perhaps for "
            f"lack of memory; see their logs. The last cause was: {cause}"
        )

    def _assemble(self) -> None:
        homes = self._homes(self._partitions.plans())
        self._seats = [Seat(address, f"rboost-{uuid.uuid4().hex}") for address in homes]
        for rank, (address, key) in enumerate(self._seats):
            held = self._partitions.held_by(homes[address])
            self._futures.append(
                self._client.submit(
                    Member, held, self._seats, rank, actor=True, key=key, workers=[address]
                )
            )
        self._actors = self._results(self._futures)
        how = (list(self._data._extra), self._data.relabellings)
        self._send(cloudpickle.dumps((Member.join, (plans, *how))) for plans in homes.values())

    def _homes(self, plans: list[Plan]) -> dict[str, list[Plan]]:
        """Leave each partition on a worker that has its features."""
        features = [self._partitions.futures[next(plan.sources())] for plan in plans]
        holders = self._client.who_has(features)
        homes: dict[str, list[Plan]] = {}
        n_rows: Counter[str] = Counter()
        for plan, future in zip(plans, features, strict=True):
            if not holders[future.key]:
                raise CrewBrokenError(f"no worker has partition {plan.number}")
            address = min(holders[future.key], key=n_rows.__getitem__)
            homes.setdefault(address, []).append(plan)
            n_rows[address] += plan.rows[1] - plan.rows[0]
        return homes

    def _dismiss(self) -> None:
        futures, self._futures, self._actors, self._n_built = self._futures, [], [], 0
        if futures and self._client.status == "running":
            self._client.cancel(futures)

    def _command(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._send([cloudpickle.dumps((method, arguments))] * len(self._actors))

    def _send(self, commands: Iterable[bytes]) -> Any:
        async def reply(actor: Actor, command: bytes) -> Reply:
            answer: Reply = cloudpickle.loads(await actor.obey(command))
            if answer.error is not None:
                raise _CommandError(answer)
            return answer

        try:
            replies = self._results(map(reply, self._actors, commands))
        except _CommandError as failed:
            failure: Reply = failed.args[0]
        else:
            for message in dict.fromkeys(text for each in replies for text in each.warnings):
                if message not in self._warned:  # A new crew repeats them.
                    self._warned.add(message)
                    warn(message)
            return replies[0].value
        error = cloudpickle.loads(failure.error)
        if error.__traceback__ is None:
            error.add_note(f"Raised on a Dask worker:\n{failure.trace}")
        raise error

    def _results(self, awaitables: Iterable[Awaitable[Any]]) -> list[Any]:
        """Wait for all, or for the first failure: the others may be waiting for that member."""

        async def result(awaitable: Awaitable[Any]) -> Any:
            return await awaitable

        loop = self._client.loop.asyncio_loop
        pending = [asyncio.run_coroutine_threadsafe(result(each), loop) for each in awaitables]
        try:
            while True:
                done, waiting = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for each in filter(done.__contains__, pending):
                    each.result()
                if not waiting:
                    return [each.result() for each in pending]
                self._check_workers()
        except (_CommandError, CrewBrokenError):
            raise
        except Exception as error:
            # Members catch their own errors, so this is a loss, even if the address lives on.
            if self._actors or isinstance(error, OSError):
                raise CrewBrokenError(repr(error)) from None
            self._check_workers()
            raise
        finally:
            for each in pending:
                each.cancel()

    def _check_workers(self) -> None:
        alive = self._client.nthreads()
        for address, _ in self._seats:
            if address not in alive:
                raise CrewBrokenError(f"the worker {address} is gone")
