"""Features as the engine reads them, a batch of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from rboost import _core
from rboost._arrays import Array, Compressed, Floats, Table


class Tables:
    """Consecutive tables, which `read` gives anew each time. One is held at a time."""

    def __init__(self, n_rows: int, n_columns: int, read: Callable[[], Iterable[Table]]) -> None:
        self.n_rows = n_rows
        self.n_columns = n_columns
        self._read = read

    @classmethod
    def of(cls, table: Table) -> Self:
        """Wrap a table that has all the rows."""
        return cls(*_shape(table), lambda: (table,))

    def __iter__(self) -> Iterator[Table]:
        return iter(self._read())

    def collect(
        self,
        compute: Callable[[Table, Floats | None], Array],
        margin: Floats | None = None,
        *,
        axis: int = 0,
    ) -> Array:
        """Join the results for each table and its part of `margin`, which have rows on `axis`."""
        whole = np.empty(0)
        for rows, table in self._with_rows():
            part = compute(table, None if margin is None else np.ascontiguousarray(margin[:, rows]))
            del table
            if part.shape[axis] == self.n_rows:
                whole = part
                continue
            if rows.start == 0:
                shape = (*part.shape[:axis], self.n_rows, *part.shape[axis + 1 :])
                whole = np.empty(shape, part.dtype)
            whole.swapaxes(0, axis)[rows] = part.swapaxes(0, axis)
        return whole

    def predict(
        self,
        model: _core.Model,
        n_rounds: int,
        margin: Floats | None,
        raw: bool,
        n_jobs: int | None,
    ) -> Floats:
        """Predict from the first rounds, in the shape (k, n)."""
        return self.collect(
            lambda table, part: model.predict(table, n_rounds, part, raw, n_jobs), margin, axis=1
        )

    def add_round(
        self, model: _core.Model, round_: int, scores: Floats, n_jobs: int | None
    ) -> None:
        """Add one round's trees to raw `scores` of the shape (k, n)."""
        for rows, table in self._with_rows():
            part = np.ascontiguousarray(scores[:, rows])
            model.add_round(round_, table, part, n_jobs)
            del table
            scores[:, rows] = part  # NumPy skips this if `part` is a view.

    def _with_rows(self) -> Iterator[tuple[slice, Table]]:
        end = 0

        def place(table: Table) -> tuple[slice, Table]:
            nonlocal end
            start, end = end, end + _shape(table)[0]
            return slice(start, end), table

        return map(place, self._read())  # A generator would hold a table while it reads the next.


def _shape(table: Table) -> tuple[int, int]:
    if isinstance(table, Compressed):
        n_lanes = len(table.starts) - 1
        return (n_lanes, table.lane_length) if table.by_row else (table.lane_length, n_lanes)
    return (len(table[0]), len(table)) if isinstance(table, list) else (len(table), table.shape[1])
