"""Features with their labels, checked once."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats, as_rows, is_dask, packed, read_only
from rboost._features import Features
from rboost._rows import RowValues
from rboost._schema import Schema
from rboost._tables import Tables
from rboost._team import Team

# Functions of some rows' labels and weights, which may be None.
Relabelling = Callable[[Array, Any], tuple[Array, Any]]
Summary = Callable[[Array, Any], Any]


class Dataset:
    """Features, labels and other per-row values, for training or evaluation.

    A `Dataset` keeps the bins or sorted columns that a fit made, for the next fit with the same
    `tree_method`, `max_bin` and `categorical_features`. It refers to `X` rather than copying it,
    so make a new one after changing `X`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n, d)
        NaN and null are missing. An absent sparse entry is 0. With a Dask array or frame, the
        other arguments may be Dask collections too, and the rows stay on the cluster.
    y : array of shape (n,) or (n, k)
        The labels.
    sample_weight : array of shape (n,), optional
        A row of weight 2 counts as two rows, and one of weight 0 as none.
    base_margin : array of shape (n,) or (n, k), optional
        Added to the raw score, such as the log of an exposure.
    qid : array of shape (n,), optional
        Each row's query, for ranking: numbers or text, in any order.
    extra : mapping of str to array, or data frame, optional
        Per-row columns that a custom loss or metric receives by name. scikit-learn's
        cross-validation splits the rows of a frame, but not those of a mapping.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        self._features = X if isinstance(X, Features) else Features(X)
        n_rows = self._features.n_rows
        if n_rows == 0:
            raise ValueError("X has 0 rows, but at least 1 is required")
        self._given = (X, y)
        values = RowValues.read(n_rows, y, sample_weight, base_margin, qid, extra)
        self._hold(values, self._features.n_columns)

    def __new__(cls, X: Any = None, *_: Any, **__: Any) -> "Dataset":
        if is_dask(X):
            from rboost._dask.dataset import DaskDataset

            return super().__new__(DaskDataset)
        return super().__new__(cls)

    update_wrapper(__new__, __init__)  # For the signature that editors show.

    @staticmethod
    def from_batches(
        make_batches: Callable[[], Iterable[Any]], cache_dir: str | os.PathLike[str] | None = None
    ) -> "Dataset":
        """Make a `Dataset` of more rows than fit in memory. It gives the model that they would.

        This reads the batches once, and a fit reads them twice more. Only one is held at a time.

        Parameters
        ----------
        make_batches : callable
            Returns a new iterator over the same batches each time it is called. A batch is
            ``(X, y)``, ``(X, y, sample_weight)`` or a `Dataset`.
        cache_dir : path, optional
            A directory in which to keep the bins, instead of in memory. Nothing is left there.

        Returns
        -------
        Dataset
        """
        from rboost._batches import BatchDataset, Batches  # It builds on this class.

        directory = None if cache_dir is None else os.path.abspath(cache_dir)
        if directory is not None and not os.path.isdir(directory):
            raise NotADirectoryError(f"cache_dir must be a directory that exists: {directory!r}")
        batches = Batches(make_batches)
        if (values := batches.first_pass()) is None:
            raise ValueError("the batches have 0 rows, but at least 1 is required")
        return BatchDataset(batches, values, cache_dir=directory)

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        return f"<rboost.Dataset of {len(self)} rows and {self._shape[1]} columns>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Dataset, **self._columns()), (self._given[0], self._labels, self._weights)

    def _hold(self, values: RowValues, n_columns: int, team: Team | None = None) -> None:
        self._shape: tuple[int, int] = (values.labels.shape[1], n_columns)
        self._weights, self._margin = values.weights, values.margin
        self._qid, self._extra = values.qid, values.extra
        self._team = team or Team([(0, self._shape[0])])
        self._targets = values.targets(self._team)
        self._binned: tuple[object, Schema, _core.Bins] | None = None

    def _learn(self, categorical: Iterable[str | int]) -> tuple[Schema, Tables]:
        """Describe the features, and encode them for `_bin`."""
        schema, table = Schema.learn(self._features, categorical)
        return schema, Tables.of(table)

    def _tables(self, schema: Schema, *, training: bool = False) -> Tables:
        """Encode the features for a model: for `_bin` if `training`, and else to predict."""
        return Tables.of(schema.encode(self._features, training=training))

    def _bin(self, tables: Tables, schema: Schema, settings: str, n_jobs: int | None) -> _core.Bins:
        (table,) = tables
        return _core.Bins(table, schema.n_levels(), self._targets, settings, n_jobs)

    def _is_made_of(self, X: Any, y: Any) -> bool:
        return X is self._given[0] and y is self._given[1]

    @cached_property
    def _labels(self) -> Floats:
        """The labels as users' functions see them."""
        return read_only(as_rows(self._targets.labels()))

    @property
    def _n_label_columns(self) -> int:
        return int(self._labels[0].size)

    def _label_summaries(self, summarise: Summary) -> list[Any]:
        """Apply a function to the given labels, and the weights, of each part of the rows."""
        return [summarise(self._given[1], self._weights)]

    def _relabelled(self, change: Relabelling) -> "Dataset":
        """Return the same rows with changed labels and weights, or these if nothing changes."""
        y, weights = change(self._labels, self._weights)
        is_same = weights is self._weights and np.array_equal(y, self._labels)
        return self if is_same else self._with(y, weights)

    def _columns(self) -> dict[str, Any]:
        margin = None if self._margin is None else as_rows(self._margin)
        return {"base_margin": margin, "qid": self._qid, "extra": self._extra}

    def _with(self, y: Array, sample_weight: Floats | None) -> "Dataset":
        """Return the same rows with other labels and weights."""
        twin = Dataset(self._features, y, sample_weight, **self._columns())
        twin._given = (self._given[0], y)
        return twin

    def _mean(self, per_row: Floats) -> float:
        """Average over the rows by weight. Rows of weight 0 do not count, whatever they hold."""
        return self._targets.mean(packed(per_row))


def as_dataset(X: Any, y: Any, sample_weight: Any, **columns: Any) -> Dataset:
    """Read the arguments of a fit, in which `X` may be a `Dataset`."""
    if not isinstance(X, Dataset):
        return Dataset(X, y, sample_weight, **columns)
    if any(value is not None for value in (y, sample_weight, *columns.values())):
        raise ValueError(
            "X is a Dataset: give y, sample_weight, base_margin, qid and extra to it, not beside it"
        )
    return X
