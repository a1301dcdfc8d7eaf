"""The one place where a user's `X` enters."""

import copy
from collections import Counter
from functools import cached_property
from typing import Any, Self

import numpy as np

from rboost._arrays import Array, as_array, is_dask, is_sparse
from rboost._columns import Column, from_levels, from_numpy, numbers_as_category

NOT_IN_ONE_PLACE = (
    "this needs all of X in one process, but X is a Dask collection. To validate a model, pass "
    "other rows as eval_set; for anything else, compute X or a sample of it"
)


class Features:
    """A view of `X`: a dense or sparse matrix, or a data frame.

    Attributes
    ----------
    names : list of str or None
        A frame's column names.
    numbers : array, sparse matrix or None
        The whole of `X`, if it is one matrix of numbers.
    absent : float
        What a sparse matrix's absent entries stand for.
    """

    def __init__(self, X: Any, absent: float = 0.0) -> None:
        if is_dask(X):
            raise TypeError(NOT_IN_ONE_PLACE)
        self.names: list[str] | None = None
        self.numbers: Any = None
        self.absent = absent
        self._remembered: dict[int, Column] | None = None
        self.is_sparse = not isinstance(X, np.ndarray) and is_sparse(X)
        if hasattr(type(X), "columns"):
            from rboost._frames import Frame  # narwhals is slow to import.

            self._frame = Frame(X)
            self.names, shape = self._frame.names, self._frame.shape
            if len(set(self.names)) < len(self.names):
                repeated = Counter(self.names).most_common(1)[0][0]
                raise ValueError(f"X has duplicate column names: {repeated!r}")
        else:
            self._matrix: Array = X if self.is_sparse else as_array(X, "X")
            shape = self._matrix.shape
            if self._matrix.dtype.kind in "biuf" or self.is_sparse:
                self.numbers = self._matrix
            elif self._matrix.ndim < 2 and _has_fields(self._matrix):
                raise TypeError(
                    "X holds dicts or records: make a data frame of them, such as with "
                    "pandas.DataFrame(rows), or pandas.DataFrame([row]) for one"
                )
        if len(shape) != 2:
            raise ValueError(
                f"X must be 2-dimensional, got {type(X).__name__} of shape {shape}. "
                + _advice_on_shape(X, shape)
            )
        self.n_rows: int = shape[0]
        self.n_columns: int = shape[1]

    def describe(self, position: int) -> str:
        """Name a column for an error message."""
        return f"column {position if self.names is None else self.names[position]!r} of X"

    def column(self, position: int) -> Column:
        """Read one column. That of a sparse matrix comes dense."""
        if self._remembered is None:
            return self._read(position)
        if position not in self._remembered:
            self._remembered[position] = self._read(position)
        return self._remembered[position]

    def remembering(self) -> Self:
        """Return a view that reads each column only once, and so holds on to it."""
        view = copy.copy(self)
        view._remembered = {}
        return view

    def select(self, positions: list[int]) -> "Features":
        """Return some columns of a frame, in a view that remembers them."""
        return Features(self._frame.select(positions)).remembering()

    def category(self, position: int) -> Column:
        """Read one column with numbers as levels. Levels that no row has may be left out."""
        in_frame = self._is_unaltered and self.names is not None
        if in_frame and position not in (self._remembered or ()):
            column = self._frame.column(position, self.describe(position), every_level=False)
        else:
            column = self.column(position)
        if column.kind != "number":
            return column
        # Integers this large were rounded, if nulls or objects made floats of them.
        if column.values.dtype == np.float64 and (np.abs(column.values) >= 2**53).any():
            if in_frame:
                return from_levels(self._frame.cells(position))
            if self._is_unaltered and self.numbers is None:
                return from_levels(self._matrix[:, position].tolist())
        return numbers_as_category(column.values)

    def matrix(self) -> Any:
        """Return `numbers`, or a frame as one matrix of numbers where that is cheap, or None."""
        is_frame = self._is_unaltered and self.names is not None
        return self._frame.matrix() if is_frame else self.numbers

    def _read(self, position: int) -> Column:
        if self.names is not None:
            return self._frame.column(position, self.describe(position))
        if not self.is_sparse:
            return from_numpy(self._matrix[:, position], self.describe(position))
        stored = self._by_column[:, [position]].tocoo()
        stored.sum_duplicates()
        values = np.full(self.n_rows, self.absent)
        values[stored.row] = stored.data
        return Column("number", values)

    @property
    def _is_unaltered(self) -> bool:
        """Whether shortcuts may bypass `column`, which a subclass overrides."""
        return type(self) is Features

    @cached_property
    def _by_column(self) -> Any:
        return self.numbers.tocsc()


def _advice_on_shape(X: Any, shape: tuple[int, ...]) -> str:
    if not shape:
        return "Pass an array, a sparse matrix or a data frame."
    if hasattr(X, "to_frame"):
        return "Pass a frame: X.to_frame() for one feature, or a slice like frame[:1] for one row."
    return (
        "Reshape your data with X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
    )


def _has_fields(rows: Array) -> bool:
    return bool(rows.dtype.names) or any(isinstance(row, dict) for row in rows.flat[:1])
