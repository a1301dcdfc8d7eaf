"""Computes collections on the cluster, and matches their rows by position."""

import time
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.utils import parse_timedelta
from distributed import Client, Future, get_client

from rboost._arrays import Array, as_array, is_dask, is_sparse
from rboost._dataset import Relabelling, Summary

_FINGERPRINT_ROWS = 16
_POLL_SECONDS = 0.1
_PATIENCE = "distributed.comm.timeouts.connect"


class Piece(NamedTuple):
    """Some rows of the computed partition with this number."""

    source: int
    start: int
    end: int


class Plan(NamedTuple):
    """One partition that has rows, with each column's pieces for them, or the values themselves."""

    number: int
    rows: tuple[int, int]
    columns: dict[str, list[Piece] | Array]

    def sources(self) -> Iterator[int]:
        """List the computed partitions that this needs. The first is the leading column's."""
        for pieces in self.columns.values():
            if isinstance(pieces, list):
                yield from (piece.source for piece in pieces)

    def read(self, name: str, held: dict[int, Any]) -> Array | None:
        """Join a column's pieces, on a worker that holds their sources."""
        pieces = self.columns.get(name)
        if not isinstance(pieces, list):
            return pieces
        arrays = [as_array(_rows(held[at], slice(start, end)), name) for at, start, end in pieces]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def labels(
        self, held: dict[int, Any], changes: Iterable[Relabelling]
    ) -> tuple[Array, Array | None]:
        """Read the labels and the weights."""
        y, weights = self.read("y", held), self.read("sample_weight", held)
        assert y is not None
        for change in changes:
            y, weights = change(y, weights)
        return y, weights


class Partitions:
    """Keeps columns computed until it is closed. The others are cut to match the first."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self.client = active_client()
        self._columns = columns
        # One graph, as it was built. Optimising each column apart would repeat a shuffle that they
        # share, and its two runs may order the rows differently.
        graph: dict[Any, Any] = {}
        keys: list[Any] = []
        self._sources: dict[str, range] = {}
        for name, values in columns.items():
            if is_dask(values):
                whole_rows = by_rows(values)
                graph.update(whole_rows.__dask_graph__())
                first = len(keys)
                keys.extend(flatten(whole_rows.__dask_keys__()))
                self._sources[name] = range(first, len(keys))
        self.futures: list[Future] = self.client.get(graph, keys, sync=False)
        self._seen: list[tuple[int, int]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in self.futures:
            future.release()

    def plans(self) -> list[Plan]:
        """Wait for the partitions, which Dask computes again if their worker was lost."""
        seen = self._results(self.client.map(_describe, self.futures, pure=False))
        if self._seen not in (None, seen):
            raise RuntimeError(
                "a worker was lost, and its partitions came out differently when Dask computed "
                "them again. Make their computation repeatable, or write them to Parquet first"
            )
        self._seen = seen
        edges = {
            name: [0, *accumulate(seen[source][0] for source in sources)]
            for name, sources in self._sources.items()
        }
        leader, lead = next(iter(edges.items()))
        if lead[-1] == 0:
            raise ValueError(f"{leader} has 0 rows, but at least 1 is required")
        for name, values in self._columns.items():
            length = edges[name][-1] if name in edges else values.shape[:1] and len(values)
            if length != lead[-1]:
                raise ValueError(f"{leader} has {lead[-1]} rows but {name} has {length or 0}")

        def cut(name: str, start: int, end: int) -> list[Piece] | Array:
            if name not in edges:
                return np.asarray(self._columns[name][start:end])
            return list(_pieces(self._sources[name], edges[name], start, end))

        return [
            Plan(number, rows, {name: cut(name, *rows) for name in self._columns})
            for number, rows in enumerate(pairwise(lead))
            if rows[0] < rows[1]
        ]

    def held_by(self, plans: Iterable[Plan]) -> dict[int, Future]:
        """Return the sources of these plans, for Dask to hand to a task."""
        return {source: self.futures[source] for plan in plans for source in plan.sources()}

    def map_labels(self, changes: Iterable[Relabelling], summarise: Summary) -> list[Any]:
        """Apply a function to each partition's labels and weights."""

        def task(plan: Plan) -> Future:
            def on_worker(held: dict[int, Any]) -> Any:
                return summarise(*plan.labels(held, changes))

            future: Future = self.client.submit(on_worker, self.held_by([plan]), pure=False)
            return future

        return self._results([task(plan) for plan in self.plans()])

    def _results(self, futures: list[Future]) -> list[Any]:
        try:
            if self._seen is not None:
                self._wait_while_busy(futures)
            return list(self.client.gather(futures))
        except CancelledError as error:
            raise RuntimeError(
                "partitions were lost or cancelled, and Dask cannot compute them again. Data that "
                "was scattered is lost with its worker: read it from files, or replicate it"
            ) from error
        finally:  # An exception's frames would keep them.
            for future in futures:
                future.release()

    def _wait_while_busy(self, futures: list[Future]) -> None:
        """Dask would wait forever for a lost worker that a task is tied to, or for any worker."""
        patience = parse_timedelta(dask.config.get(_PATIENCE))
        last_busy = time.monotonic()
        while pending := [future for future in futures if not future.done()]:
            with suppress(TimeoutError):  # Unlike `wait`, this needs no default client.
                pending[-1].exception(_POLL_SECONDS)
            if any(self.client.processing().values()):
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > patience:
                raise RuntimeError(
                    f"a worker was lost, and in {patience:g} s none has come that may compute its "
                    f"partitions again. Dask's setting {_PATIENCE} sets how long to wait"
                )


def active_client() -> Client:
    """Return the client that the user started."""
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no active client: start a "
            "dask.distributed.Client first, or compute X"
        ) from None
    if client.asynchronous:
        raise ValueError("rboost needs a synchronous Dask client, but this one is asynchronous")
    return client


def by_rows(collection: Any) -> Any:
    """Return a Dask frame or array whose partitions have whole rows."""
    if not isinstance(collection, da.Array):
        return collection
    return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))


def _pieces(sources: range, edges: list[int], start: int, end: int) -> Iterator[Piece]:
    while start < end:
        at = bisect_right(edges, start) - 1
        stop = min(end, edges[at + 1])
        yield Piece(sources[at], start - edges[at], stop - edges[at])
        start = stop


def _rows(partition: Any, rows: slice) -> Any:
    if is_sparse(partition):
        return partition.tocsr()[rows]
    return getattr(partition, "iloc", partition)[rows]


def _describe(partition: Any) -> tuple[int, int]:
    """Return a partition's number of rows, and a checksum of a few of them."""
    n_rows = partition.shape[0]
    few = _rows(partition, slice(None, None, n_rows // _FINGERPRINT_ROWS + 1))
    values = np.asarray(few.data if is_sparse(few) else few)
    return n_rows, zlib.crc32(ascii(values.tolist()).encode())
