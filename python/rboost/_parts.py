"""The datasets that some rows of another make."""

from collections.abc import Callable
from functools import cache

from rboost._arrays import as_rows
from rboost._columns import Column, compacted
from rboost._dataset import Dataset
from rboost._features import Features
from rboost._splitting import Rows


class Parts:
    """Makes datasets of some rows of one. A frame's columns are read once for all of them."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        whole = data._features
        self._matrix = whole.numbers.tocsr() if whole.is_sparse else whole.numbers
        self._columns = (
            [whole.column(at) for at in range(whole.n_columns)] if self._matrix is None else []
        )
        self._category = cache(whole.category)

    def take(self, rows: Rows) -> Dataset:
        """Return these rows, with all that belongs to them."""
        data = self._data
        features = (
            _SomeRows(data._features, self._columns, self._category, rows)
            if self._matrix is None
            else Features(self._matrix[rows], data._features.absent)
        )
        return Dataset(
            features,
            data._labels[rows],
            None if data._weights is None else data._weights[rows],
            base_margin=None if data._margin is None else as_rows(data._margin)[rows],
            qid=None if data._qid is None else data._qid[rows],
            extra={name: values[rows] for name, values in data._extra.items()},
        )


class _SomeRows(Features):
    """Rows of columns that were already read."""

    def __init__(
        self, whole: Features, columns: list[Column], category: Callable[[int], Column], rows: Rows
    ) -> None:
        vars(self).update(vars(whole), n_rows=len(rows))
        self._whole_columns = columns
        self._whole_category = category
        self._rows = rows

    def column(self, position: int) -> Column:
        """Read one column."""
        return self._part_of(self._whole_columns[position])

    def category(self, position: int) -> Column:
        """Read numbers as levels from the source, where long integers are still exact."""
        whole = self._whole_columns[position]
        return self._part_of(self._whole_category(position) if whole.kind == "number" else whole)

    def _part_of(self, whole: Column) -> Column:
        """Take the rows, without the undeclared levels that only other rows have."""
        values = whole.values.take(self._rows)
        if whole.levels is None or whole.is_declared:
            return whole._replace(values=values)
        codes, examples = compacted(values)
        return whole._replace(values=codes, levels=[whole.levels[at] for at in values[examples]])
