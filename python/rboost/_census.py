"""What batches of rows show of their columns, from which a schema is made."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rboost._columns import Column, Kind, Level
from rboost._features import Features
from rboost._schema import Schema, check_width


@dataclass
class Census:
    """The columns' names, kinds and levels, in a form that merges and pickles.

    Attributes
    ----------
    kinds, levels : dict
        As in `Schema`, but the levels are the keys of a dict, in no order.
    blank : set of int
        The columns with no value so far, whose kind a later batch may still set.
    """

    n_features: int
    names: list[str] | None
    kinds: dict[int, Kind]
    levels: dict[int, dict[Level, None]]
    blank: set[int]

    @classmethod
    def of(cls, X: Features) -> Self:
        """Describe a batch that has at least one row."""
        check_width(X)
        matrix, columns = X.matrix(), {}
        if matrix is None:
            columns = {at: X.column(at) for at in range(X.n_columns)}
            blank = {at for at, column in columns.items() if column.is_all_missing()}
        elif X.is_sparse:
            blank = set()
        else:
            suspects = np.flatnonzero(np.isnan(matrix[0])).tolist()
            blank = {at for at in suspects if np.isnan(matrix[:, at]).all()}
        schema = Schema.describe(X.n_columns, X.names, columns)
        levels = {at: dict.fromkeys(values) for at, values in schema.levels.items()}
        return cls(X.n_columns, X.names, schema.kinds, levels, blank)

    def places_of(self, n_features: int, names: list[str] | None) -> list[int]:
        """Find where each of these columns is here. They must be the same ones, in any order."""
        if (names is None) != (self.names is None):
            here, before = ("no ", "had") if names is None else ("", "had none")
            raise ValueError(f"X has {here}column names, but earlier batches {before}")
        if names is None or self.names is None:
            if n_features != self.n_features:
                raise ValueError(
                    f"X has {n_features} columns, but earlier batches had {self.n_features}"
                )
            return list(range(n_features))
        places = {name: at for at, name in enumerate(self.names)}
        if absent := sorted(places.keys() - set(names)):
            raise ValueError(f"X lacks columns that earlier batches had: {absent[:10]}")
        if added := [name for name in names if name not in places]:
            raise ValueError(f"X has columns that earlier batches lacked: {added[:10]}")
        return [places[name] for name in names]

    def merge(self, other: "Census") -> Self:
        """Take in the census of later rows, and return this one. Its order of columns stays."""
        places = self.places_of(other.n_features, other.names)
        kinds = {places[at]: kind for at, kind in other.kinds.items()}
        blank = {places[at] for at in other.blank}
        for at in sorted(self.kinds.keys() | kinds.keys()):
            own, found = self.kinds.get(at, "number"), kinds.get(at, "number")
            if at in self.blank and (at not in blank or own == "number"):
                self.kinds[at] = found
            elif own != found and at not in blank:
                raise TypeError(
                    f"{self._describe(at)} is a {found}, but a {own} in earlier batches"
                )
        self.kinds = {at: kind for at, kind in self.kinds.items() if kind != "number"}
        self.blank &= blank
        for at, levels in other.levels.items():
            self.levels.setdefault(places[at], {}).update(levels)
        return self

    def mark(self, categorical: Iterable[str | int]) -> list[int]:
        """Make these columns categories. Return those whose levels have yet to be found."""
        marked = Schema(self.n_features, self.names, {}, {}).marked(categorical)
        numeric = [at for at in sorted(marked) if self.kinds.get(at) != "category"]
        for at in numeric:
            if at in self.kinds:
                raise TypeError(f"{self._describe(at)} is a {self.kinds[at]}, not categorical")
            self.kinds[at], self.levels[at] = "category", {}
        return numeric

    def add_levels(self, X: Features, positions: list[int]) -> None:
        """Take note of the numbers in columns that `mark` returned."""
        for at in positions:
            column = X.category(at)
            if not column.is_all_missing():
                self.levels[at].update(dict.fromkeys(column.levels or ()))

    def schema(self) -> Schema:
        """Return the schema that all these rows would give as one batch."""
        columns = {
            at: Column(kind, np.empty(0), list(self.levels[at]) if kind == "category" else None)
            for at, kind in sorted(self.kinds.items())
        }
        return Schema.describe(self.n_features, self.names, columns)

    def _describe(self, position: int) -> str:
        return f"column {position if self.names is None else self.names[position]!r} of X"
