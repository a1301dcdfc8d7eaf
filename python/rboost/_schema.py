"""What a model knows of its features, and how new data is matched to that."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, Self, get_args

import numpy as np

from rboost._arrays import Array, Table, as_numbers, compress
from rboost._columns import Column, Kind, Level, look_up
from rboost._core import MAX_FEATURES
from rboost._features import Features
from rboost._messages import unknown


@dataclass(frozen=True)
class Schema:
    """The names and kinds of a model's features.

    Attributes
    ----------
    names : list of str or None
        The column names, if the model was fitted on a frame.
    kinds : dict
        The kind of each feature that is not a number, by position.
    levels : dict
        Each categorical feature's levels, by position. The engine sees positions in these lists.
    """

    n_features: int
    names: list[str] | None
    kinds: dict[int, Kind]
    levels: dict[int, list[Level]]

    @classmethod
    def describe(cls, n_features: int, names: list[str] | None, columns: dict[int, Column]) -> Self:
        """Make the schema of features that are numbers, unless `columns` shows otherwise."""
        kinds: dict[int, Kind] = {
            at: column.kind for at, column in columns.items() if column.kind != "number"
        }
        levels = {
            at: _in_order(column.levels)
            for at, column in columns.items()
            if column.levels is not None
        }
        return cls(n_features, names, kinds, levels)

    @classmethod
    def learn(cls, X: Features, categorical: Iterable[str | int]) -> tuple[Self, Table]:
        """Describe the training data, and encode it for training."""
        check_width(X)
        marked = cls(X.n_columns, X.names, {}, {}).marked(categorical)
        matrix = X.matrix()
        to_read = sorted(marked) if matrix is not None else range(X.n_columns)
        columns = {at: X.category(at) if at in marked else X.column(at) for at in to_read}
        for at in marked:
            if columns[at].kind != "category":
                raise TypeError(f"{X.describe(at)} is a {columns[at].kind}, not categorical")
        schema = cls.describe(X.n_columns, X.names, columns)
        encoded = {at: schema._encode(at, column, X.describe(at)) for at, column in columns.items()}
        return schema, _assemble(X, matrix, encoded, training=True)

    def encode(self, X: Features, *, training: bool = False) -> Table:
        """Match `X` to these features, by name if both have names, and encode it."""
        sources: Iterable[tuple[int, int]]
        matrix = None
        if self.names is not None and X.names is not None and self.names != X.names:
            found = {name: position for position, name in enumerate(X.names)}
            if absent := [name for name in self.names if name not in found]:
                raise ValueError(f"X lacks columns that the model was fitted on: {absent[:10]}")
            sources = enumerate(found[name] for name in self.names)
        elif X.n_columns != self.n_features:
            raise ValueError(
                f"X has {X.n_columns} features, but the model is expecting {self.n_features} "
                "features as input"
            )
        else:
            # A frame with text in it is no matrix, and finding that out takes time.
            matrix = X.numbers if self._has_text else X.matrix()
            sources = ((at, at) for at in (range(X.n_columns) if matrix is None else self.kinds))
        encoded = {}
        for at, source in sources:
            column = X.category(source) if at in self.levels else X.column(source)
            encoded[at] = self._encode(at, column, X.describe(source))
        return _assemble(X, matrix, encoded, training=training)

    def spelling(self, names: list[str] | None) -> list[str] | None:
        """Write a frame's column names as this model does."""
        return names

    def marked(self, categorical: Iterable[str | int]) -> set[int]:
        """Find the features that `categorical_features` lists."""
        positions = [self.position(key, "categorical_features") for key in categorical]
        if len(positions) == self.n_features > 2 and max(positions) <= 1:
            raise ValueError("categorical_features takes names or positions, not a mask of 0 and 1")
        return set(positions)

    def position(self, key: object, parameter: str) -> int:
        """Find a feature that `parameter` gives by name or by position."""
        if isinstance(key, str):
            if self.names is None:
                raise ValueError(f"{parameter} names {key!r}, but X has no column names")
            if key not in self._positions:
                raise ValueError(f"{parameter}: {unknown('column', key, self.names)}")
            return self._positions[key]
        if isinstance(key, bool) or not isinstance(key, numbers.Integral):
            raise TypeError(f"{parameter} takes column names or positions, got {key!r}")
        position = int(key)
        if self._positions.get(str(position), position) != position:
            raise ValueError(
                f"{parameter} has {position}, which could be a position or a column's name; "
                f"give names as text, such as '{position}'"
            )
        if not 0 <= position < self.n_features:
            raise ValueError(
                f"{parameter} has the position {key}, but X has {self.n_features} columns"
            )
        return position

    def n_levels(self) -> list[int | None]:
        """Count each categorical feature's levels, for the engine."""
        counts = {position: len(levels) for position, levels in self.levels.items()}
        return [counts.get(position) for position in range(max(counts, default=-1) + 1)]

    def to_dict(self) -> dict[str, Any]:
        """Describe the features for a model file."""
        levels = {at: list(map(_stored, values)) for at, values in self.levels.items()}
        return {"names": self.names, "kinds": self.kinds, "levels": levels}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], n_features: int) -> Self:
        """Read and check a model file's description."""
        names = stored.get("names")
        kinds = {int(at): kind for at, kind in stored.get("kinds", {}).items()}
        levels = {
            int(at): list(map(_restored, values)) for at, values in stored.get("levels", {}).items()
        }
        has_sound_names = names is None or (
            isinstance(names, list)
            and len(names) == len(set(names)) == n_features
            and all(isinstance(name, str) for name in names)
        )
        if not (
            has_sound_names
            and all(0 <= at < n_features and kind in get_args(Kind) for at, kind in kinds.items())
            and levels.keys() == {at for at, kind in kinds.items() if kind == "category"}
            and all(len(set(values)) == len(values) for values in levels.values())
            and not any(None in values for values in levels.values())
        ):
            raise ValueError("its features' names, kinds and levels disagree")
        return cls(n_features, names, kinds, levels)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    @cached_property
    def _codes(self) -> dict[int, dict[Level, int]]:
        return {at: dict(zip(levels, count())) for at, levels in self.levels.items()}

    @cached_property
    def _contents(self) -> dict[int, set[str]]:
        return {at: _content(kind, self.levels.get(at)) for at, kind in self.kinds.items()}

    @cached_property
    def _has_text(self) -> bool:
        return any("text" in content for content in self._contents.values())

    def _encode(self, position: int, column: Column, name: str) -> Array:
        kind = self.kinds.get(position, "number")
        if kind == column.kind != "category":
            return column.values
        found = _content(column.kind, column.levels)
        expected = self._contents.get(position, {kind})
        if found and expected and found.isdisjoint(expected):
            if column.is_all_missing():
                return np.full(len(column.values), np.nan, dtype=np.float32)
            raise TypeError(
                f"{name} holds {min(found)} values, "
                f"but the model was fitted on {min(expected)} values"
            )
        if column.levels is None:  # Dates or times, where training saw no level at all.
            return np.full(len(column.values), -1, np.int32)
        # The last entry serves the code -1.
        if kind == "category":
            lookup = look_up(self._codes[position], [*column.levels, None])
        else:
            lookup = as_numbers(np.array([*column.levels, np.nan], dtype=object), name)
        return lookup.take(column.values)


def check_width(X: Features) -> None:
    """Refuse training data with no columns, or too many."""
    if not 1 <= X.n_columns <= MAX_FEATURES:
        raise ValueError(
            f"X has {X.n_columns} feature(s) (shape={(X.n_rows, X.n_columns)}) while a minimum "
            f"of 1 is required, and at most {MAX_FEATURES} are allowed."
        )


def _stored(level: Level) -> Level | dict[str, str]:
    """Write an integer past 64 bits as digits, since JSON readers would round it."""
    is_long = isinstance(level, int) and not -(2**63) <= level < 2**64
    return {"integer": str(level)} if is_long else level


def _restored(level: Level | dict[str, str]) -> Level:
    return int(level["integer"]) if isinstance(level, dict) else level


def _in_order(levels: list[Level]) -> list[Level]:
    """Sort numbers, then text, so that a model does not depend on the order of its levels."""
    distinct = dict.fromkeys(levels)
    text = sorted(level for level in distinct if isinstance(level, str))
    return [*sorted(level for level in distinct if not isinstance(level, str)), *text]


def _content(kind: Kind, levels: list[Level] | None) -> set[str]:
    """Name the sorts of value in a column, looking through categories to their levels."""
    if levels is None:
        return {kind}
    return {"text" if sort is str else "number" for sort in set(map(type, levels))}


def _assemble(X: Features, matrix: Any, encoded: dict[int, Array], *, training: bool) -> Table:
    """Put `encoded` columns in the place of those of `matrix`, or make them the whole table."""
    if X.is_sparse:
        matrix = _with_columns(matrix, encoded) if encoded else matrix
        return compress(matrix, by_row=not training, absent=X.absent)
    if matrix is None:
        return [values[:, None] for values in encoded.values()]
    whole = as_numbers(matrix, "X")
    if not encoded:
        return whole
    return [encoded.get(at, whole[:, at])[:, None] for at in range(X.n_columns)]


def _with_columns(matrix: Any, columns: dict[int, Array]) -> Any:
    """Replace columns of a sparse matrix, storing each of their cells."""
    from scipy import sparse

    n_rows, n_columns = matrix.shape
    values = np.concatenate(list(columns.values()), dtype=np.float64)
    rows = np.tile(np.arange(n_rows), len(columns))
    added = sparse.csc_array(
        (values, rows, np.arange(len(columns) + 1) * n_rows), shape=(n_rows, len(columns))
    )
    order = np.arange(n_columns)
    order[list(columns)] = n_columns + np.arange(len(columns))
    return sparse.hstack([matrix.tocsc(), added], format="csc")[:, order]
