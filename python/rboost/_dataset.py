"""Features with their labels, checked once."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats, as_array, as_outputs, as_rows, read_only
from rboost._columns import from_numpy
from rboost._features import Features
from rboost._schema import Schema

_RESERVED = ("qid", "sample_weight")


class Dataset:
    """Features, labels and other per-row values, for training or evaluation.

    A `Dataset` keeps the bins or sorted columns that a fit made, for the next fit with the same
    `tree_method`, `max_bin` and `categorical_features`. It refers to `X` rather than copying it,
    so make a new one after changing `X`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n, d)
        NaN and null are missing. An absent sparse entry is 0.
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
        if y is None:
            raise ValueError("rboost requires y to be passed, but the target y is None")
        self._given = (X, y)
        self._weights = None if sample_weight is None else _weights(sample_weight, n_rows)
        self._margin = (
            None if base_margin is None else as_outputs(base_margin, "base_margin", n_rows).copy()
        )
        self._qid = None if qid is None else _per_row(qid, "qid", n_rows)
        self._extra = _extra_columns({} if extra is None else extra, n_rows)
        query_ids = None if self._qid is None else group_numbers(self._qid, "qid", n_rows)
        self._targets = _core.Targets(as_outputs(y, "y", n_rows), self._weights, query_ids)
        self._binned: tuple[object, Schema, _core.Bins] | None = None

    def __len__(self) -> int:
        return self._features.n_rows

    def __repr__(self) -> str:
        return f"<rboost.Dataset of {len(self)} rows and {self._features.n_columns} columns>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Dataset, **self._columns()), (self._given[0], self._labels, self._weights)

    @cached_property
    def _labels(self) -> Floats:
        """The labels as users' functions see them."""
        return read_only(as_rows(self._targets.labels()))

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
        if self._weights is None:
            return float(per_row.mean())
        counted = self._weights > 0
        return float(np.average(per_row[counted], weights=self._weights[counted]))


def as_dataset(X: Any, y: Any, sample_weight: Any, **columns: Any) -> Dataset:
    """Read the arguments of a fit, in which `X` may be a `Dataset`."""
    if not isinstance(X, Dataset):
        return Dataset(X, y, sample_weight, **columns)
    if any(value is not None for value in (y, sample_weight, *columns.values())):
        raise ValueError(
            "X is a Dataset: give y, sample_weight, base_margin, qid and extra to it, not beside it"
        )
    return X


def _weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = as_outputs(sample_weight, "sample_weight", n_rows)
    if len(weights) != 1:
        raise ValueError(f"sample_weight must have one value for each row, got {len(weights)}")
    return read_only(weights[0].copy())


def _per_row(values: Any, name: str, n_rows: int) -> Array:
    array = as_array(values, name)
    if array.shape[:1] != (n_rows,):
        raise ValueError(f"X has {n_rows} rows but {name} has the shape {array.shape}")
    return read_only((array[:, 0] if array.shape[1:] == (1,) else array).copy())


def _extra_columns(extra: Any, n_rows: int) -> dict[str, Array]:
    if hasattr(type(extra), "columns"):
        names = getattr(extra, "column_names", extra.columns)  # pyarrow's columns are arrays.
        extra = {name: extra[name] for name in names}
    if not isinstance(extra, Mapping):
        raise TypeError(f"extra must map names to columns, got {type(extra).__name__}")
    for name in extra:
        if not isinstance(name, str) or name in _RESERVED:
            raise ValueError(f"extra's names must be text other than {_RESERVED}, got {name!r}")
    return {name: _per_row(values, f"extra[{name!r}]", n_rows) for name, values in extra.items()}


def group_numbers(groups: Any, name: str, n_rows: int) -> Array:
    """Turn each row's query or group, a number or text, into an integer."""
    ids = _per_row(groups, name, n_rows)
    if ids.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, got the shape {ids.shape}")
    if ids.dtype.kind in "iu":
        return ids.astype(np.int64)
    column = from_numpy(ids, name)
    missing = np.isnan(column.values) if column.levels is None else column.values < 0
    if missing.any():
        raise ValueError(f"{name} is missing in row {missing.argmax()}")
    return np.unique(ids, return_inverse=True)[1].astype(np.int64)
