"""Rows that a user's function yields a batch at a time, and the `Dataset` over them."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple, NoReturn

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats, Table
from rboost._census import Census
from rboost._dataset import Dataset
from rboost._features import Features
from rboost._messages import blaming
from rboost._rows import RowCollector, RowValues
from rboost._schema import Schema
from rboost._tables import Tables
from rboost._team import Team

_RULE = (
    "make_batches must return a new iterator over the same batches, in the same order, each time"
)


class Batch(NamedTuple):
    """Some rows. Unlike a `Dataset`, they may be none, or all of weight 0."""

    features: Features
    values: RowValues


class Batches:
    """Reads batches again and again, one at a time, and makes sure that they stay the same.

    Those with `partition_numbers` are in a Dask worker's memory, so their values cannot change.
    """

    census: Census

    def __init__(
        self, make: Callable[[], Iterable[Any]], partition_numbers: list[int] | None = None
    ) -> None:
        if not callable(make):
            raise TypeError(
                "make_batches must be a function that returns an iterator, since the batches are "
                f"read several times; got {type(make).__name__}"
            )
        self._make = make
        self._partition_numbers = partition_numbers
        self.are_resident = partition_numbers is not None
        self._seen: list[tuple[int, int]] = []  # Each batch's number of rows, and its checksum.

    def first_pass(self) -> RowValues | None:
        """Take the `census`, and return what the rows have besides features, if there are any."""
        collector = None
        for item in self._items():
            with self._blaming(len(self._seen)):
                batch = _read(item)
                if batch.features.n_rows:
                    if collector is None:
                        collector = RowCollector(batch.values)
                        self.census = Census.of(batch.features)
                    else:
                        batch = self._aligned(batch)
                        self.census.merge(Census.of(batch.features))
                    collector.add(batch.values)
                self._seen.append(self._signature(batch))
            del item, batch
        return None if collector is None else collector.joined()

    def census_for(self, categorical: Iterable[str | int]) -> Census:
        """Return a census with these columns as categories. Those of numbers cost a pass."""
        census = copy.copy(self.census)
        census.kinds, census.blank = dict(census.kinds), set(census.blank)
        census.levels = {at: dict(levels) for at, levels in census.levels.items()}
        if positions := census.mark(categorical):
            list(self.map(partial(census.add_levels, positions=positions)))
        return census

    def map(self, function: Callable[[Features], Any]) -> Iterator[Any]:
        """Read the batches again, and apply `function` to the features of each that has rows."""
        numbers = count()
        for item in self._items():
            number = next(numbers)
            if number == len(self._seen):
                raise ValueError(f"batch {number} was not there on the first pass: {_RULE}")
            with self._blaming(number):
                features = self._reread(item, *self._seen[number])
                results = [function(features)] if features.n_rows else []
            del item, features
            if results:
                yield results.pop()  # So that nothing here holds it while the next is read.
        if (number := next(numbers)) < len(self._seen):
            raise ValueError(f"batch {number} is absent, but was there on the first pass: {_RULE}")

    def _blaming(self, number: int) -> AbstractContextManager[None]:
        if self._partition_numbers is None:
            return blaming(number, "batch")
        return blaming(self._partition_numbers[number], "partition")

    def _items(self) -> Iterator[Any]:
        items = self._make()
        if not isinstance(items, Iterable):
            raise TypeError(f"make_batches must return an iterator, got {type(items).__name__}")
        return iter(items)

    def _reread(self, item: Any, n_rows: int, checksum: int) -> Features:
        batch = _read(item)
        if batch.features.n_rows != n_rows:
            raise ValueError(
                f"X has {batch.features.n_rows} rows, but had {n_rows} on the first pass: {_RULE}"
            )
        batch = self._aligned(batch) if n_rows else batch
        if self._signature(batch) != (n_rows, checksum):
            raise ValueError(f"its values or their order changed since the first pass: {_RULE}")
        return batch.features

    def _aligned(self, batch: Batch) -> Batch:
        """Put the columns in the order of the census."""
        features = batch.features
        if (features.n_columns, features.names) == (self.census.n_features, self.census.names):
            return batch
        places = self.census.places_of(features.n_columns, features.names)
        return batch._replace(features=features.select(np.argsort(places).tolist()))

    def _signature(self, batch: Batch) -> tuple[int, int]:
        checksum = 0
        if batch.features.n_rows and not self.are_resident:
            for array in _contents(batch):
                whole = np.ascontiguousarray(array.T if array.flags.f_contiguous else array)
                checksum = zlib.crc32(whole.view(np.uint8).data, checksum)
        return batch.features.n_rows, checksum


class BatchDataset(Dataset):
    """A `Dataset` that holds its per-row values, and reads its features when it needs them."""

    def __init__(
        self,
        batches: Batches,
        values: RowValues,
        *,
        team: Team | None = None,
        cache_dir: str | None = None,
    ) -> None:
        self._batches = batches
        self._cache_dir = cache_dir
        self._label_type = values.label_type
        self._hold(values, batches.census.n_features, team)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Dataset from batches cannot be pickled or copied: call from_batches anew"
        )

    @property
    def _features(self) -> NoReturn:  # type: ignore[override]
        raise TypeError(
            "this needs all of X at once, which a Dataset from batches does not hold. To validate "
            "a model, pass other rows as eval_set; to plot one, pass a sample of X"
        )

    @cached_property
    def _given(self) -> tuple[Any, Any]:  # type: ignore[override]
        return self._batches, self._labels.astype(self._label_type, copy=False)

    def _is_made_of(self, X: Any, y: Any) -> bool:
        return False

    def _with(self, y: Array, sample_weight: Floats | None) -> Dataset:
        values = RowValues.read(len(self), y, sample_weight, **self._columns())
        return BatchDataset(self._batches, values, cache_dir=self._cache_dir)

    def _learn(self, categorical: Iterable[str | int]) -> tuple[Schema, Tables]:
        schema = self._batches.census_for(categorical).schema()
        return schema, self._tables(schema, training=True)

    def _tables(self, schema: Schema, *, training: bool = False) -> Tables:
        read: Callable[[], Iterable[Table]]
        read = partial(self._batches.map, partial(schema.encode, training=training))
        if self._batches.are_resident and not training:
            read = list(read()).copy  # An evaluation set is read in every round.
        return Tables(len(self), schema.n_features, read)

    def _bin(self, tables: Tables, schema: Schema, settings: str, n_jobs: int | None) -> _core.Bins:
        return _core.Bins.from_batches(
            tables, schema.n_levels(), self._targets, settings, n_jobs, self._cache_dir
        )


def _read(item: Any) -> Batch:
    if isinstance(item, Batch):
        features, values = item
    elif isinstance(item, Dataset):
        features = item._features
        values = RowValues.read(len(item), item._given[1], item._weights, **item._columns())
    elif isinstance(item, tuple | list) and len(item) in (2, 3):
        features = Features(item[0])
        values = RowValues.read(features.n_rows, *item[1:])
    else:
        raise TypeError(
            f"a batch must be (X, y), (X, y, sample_weight) or a Dataset, got {type(item).__name__}"
        )
    return Batch(features.remembering(), values)


def _contents(batch: Batch) -> Iterator[Array]:
    """Yield arrays of which some change if any value or the order of the rows does."""
    features = batch.features
    if features.is_sparse:
        stored = features.numbers.tocoo()
        yield from (stored.row, stored.col, stored.data)
    elif features.numbers is not None:
        yield features.numbers
    else:
        for column in map(features.column, range(features.n_columns)):
            if column.levels is None:
                yield column.values
            else:  # A library may number the levels differently each time.
                hashes = np.array([*map(hash, map(str, column.levels)), 0])
                yield hashes.take(column.values)
    yield from (values for values in batch.values.by_name().values() if not values.dtype.hasobject)
