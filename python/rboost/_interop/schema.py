"""How an imported model reads its input: by the rules of the library that trained it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rboost._arrays import Array, Compressed, Table
from rboost._columns import Column, Level
from rboost._features import Features
from rboost._schema import Schema

LIGHTGBM_ZERO = float(np.float32(1e-35))
"""LightGBM reads any number of this size or less as 0."""
OTHER = -1
"""The last level of a feature known by codes only, for every code that has no level."""
# Codes below this get a level even if no split lists them, so that later rounds can use them.
_COMMON_CODES = 254
_SPARE_LEVELS = 2**18  # For all features together, since they cost a file next to nothing.
_STORED = ("source", "unnamed", "zero_is_missing", "frame_levels")


def unnamed_levels(codes: Iterable[int], n_features: int = 1) -> list[Level]:
    """List the levels of one of some features of which only the codes are known."""
    return [*sorted({*codes, *range(min(_COMMON_CODES, _SPARE_LEVELS // n_features))}), OTHER]


@dataclass(frozen=True)
class ForeignSchema(Schema):
    """A schema whose named levels are in the order of their codes, which a matrix holds.

    Attributes
    ----------
    source : {"xgboost", "lightgbm"}
        XGBoost reads absent sparse entries as missing. LightGBM turns spaces in names into ``_``.
    unnamed : list of int
        The categorical features whose levels are bare codes, with `OTHER` last.
    zero_is_missing : bool
        Whether a 0 in a numeric feature is missing.
    frame_levels : list of lists
        The levels of a frame's category columns, in turn, by which LightGBM makes them codes.
    """

    source: str = "xgboost"
    unnamed: list[int] = field(default_factory=list)
    zero_is_missing: bool = False
    frame_levels: list[list[Level]] = field(default_factory=list)

    def encode(self, X: Features, *, training: bool = False) -> Table:
        """Match `X` to these features as the source would, and encode it."""
        view = _Translated(X)
        if self.source == "xgboost":
            view.absent = np.nan
        view.names = self.spelling(X.names)
        if X.names is None or self.names is None:
            feature_of = {at: at for at in (self.levels if X.names is None else range(X.n_columns))}
        else:
            found = {name: position for position, name in enumerate(view.names or ())}
            feature_of = {found[name]: at for at, name in enumerate(self.names) if name in found}
        placed = self._place(X, feature_of) if self.frame_levels and X.names is not None else {}
        holds_codes = X.names is None or bool(placed)

        def translate(position: int, column: Column) -> Column:
            if position in placed:
                column = _as_codes(column, placed[position])
            at = feature_of.get(position, position)
            return self._translate(at, column, holds_codes, X.describe(position))

        view.translate = translate
        table = super().encode(view, training=training)
        return self._without_zeros(table) if self.zero_is_missing else table

    def spelling(self, names: list[str] | None) -> list[str] | None:
        """Write a frame's column names as the source does."""
        if names is None or self.source != "lightgbm":
            return names
        return [name.replace(" ", "_") for name in names]

    def codes(self, position: int) -> Array:
        """Return the source's code for each level of a feature."""
        return self._source_codes[position]

    def places(self, position: int, codes: Array) -> Array:
        """Find the level of a feature that has each of the source's codes, or -1."""
        known = self.codes(position)[: -1 if position in self._unnamed else None]
        if not len(known):
            return np.full(len(codes), -1)
        places = np.searchsorted(known, codes)
        return np.where(known.take(places, mode="clip") == codes, places, -1)

    def to_dict(self) -> dict[str, Any]:
        """Describe the features for a model file."""
        return super().to_dict() | {"imported": {key: getattr(self, key) for key in _STORED}}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], n_features: int) -> Self:
        """Read and check a model file's description."""
        own = {key: stored["imported"][key] for key in _STORED}
        schema = replace(super().from_dict(stored, n_features), **own)
        if schema.source not in ("xgboost", "lightgbm") or type(schema.zero_is_missing) is not bool:
            raise ValueError("its rules for reading input are unknown")
        if schema.unnamed != sorted(schema.levels.keys() & schema._unnamed):
            raise ValueError("the features that have only codes are not among the categorical ones")
        for at in schema.unnamed:
            codes = schema.levels[at]
            are_codes = all(type(code) is int and OTHER <= code < 2**63 for code in codes)
            if not are_codes or [OTHER, *codes[:-1]] != sorted(codes):
                raise ValueError(f"the codes of feature {at} are out of order or out of range")
        if schema.frame_levels != [list(dict.fromkeys(levels)) for levels in schema.frame_levels]:
            raise ValueError("a frame's levels are not lists of distinct values")
        return schema

    @cached_property
    def _unnamed(self) -> set[int]:
        return set(self.unnamed)

    @cached_property
    def _source_codes(self) -> dict[int, Array]:
        codes = {at: np.arange(len(levels)) for at, levels in self.levels.items()}
        return codes | {at: np.array(self.levels[at]) for at in self.unnamed}

    def _place(self, X: Features, feature_of: dict[int, int]) -> dict[int, list[Level]]:
        positions = [position for position in feature_of if X.column(position).kind == "category"]
        if len(positions) == len(self.frame_levels):
            return dict(zip(positions, self.frame_levels, strict=True))
        if self.unnamed or not self.levels:
            raise TypeError(
                f"X has {len(positions)} category columns, "
                f"but the model was fitted on {len(self.frame_levels)}"
            )
        return {}

    def _translate(self, at: int, column: Column, holds_codes: bool, name: str) -> Column:
        is_unnamed = at in self._unnamed
        if column.levels is not None and not column.is_all_missing():
            if at not in self.levels:
                raise TypeError(f"{name} holds categories, but the model was fitted on numbers")
            if is_unnamed and not column.is_declared:
                raise TypeError(
                    f"{name} holds text, but the model's file has only the codes of its levels: "
                    "pass the codes, or a category column with the levels that it had in training"
                )
            if is_unnamed:
                column = _as_codes(column, column.levels)
        if column.kind != "number" or at not in self.levels or not (holds_codes or is_unnamed):
            return column
        # Both libraries drop a fraction, but only LightGBM does so before it looks at the sign.
        codes = (np.floor if self.source == "xgboost" else np.trunc)(column.values.astype(float))
        places = self.places(at, codes)
        if is_unnamed:
            places[(places < 0) & ~np.isnan(codes)] = len(self.levels[at]) - 1
        return Column("category", places, self.levels[at])

    def _without_zeros(self, table: Table) -> Table:
        def blanked(values: Array, where: Any = True) -> Array:
            return np.where((np.abs(values) <= LIGHTGBM_ZERO) & where, np.nan, values)

        if isinstance(table, Compressed):
            lanes = np.repeat(np.arange(len(table.starts) - 1), np.diff(table.starts))
            is_number = ~np.isin(table.indexes if table.by_row else lanes, list(self.levels))
            return table._replace(values=blanked(table.values, is_number[:, None]), absent=np.nan)
        if isinstance(table, list):
            return [v if at in self.levels else blanked(v) for at, v in enumerate(table)]
        return blanked(table)


class _Translated(Features):
    """A view of other features, whose columns pass through a function."""

    translate: Callable[[int, Column], Column]

    def __init__(self, X: Features) -> None:
        vars(self).update(vars(X))

    def column(self, position: int) -> Column:
        return self.translate(position, super().column(position))


def _as_codes(column: Column, levels: list[Level]) -> Column:
    """Turn a category column into numbers: its values' positions in `levels`."""
    codes = {level: code for code, level in enumerate(levels)}
    lookup = np.array([*(codes.get(level, np.nan) for level in column.levels or ()), np.nan])
    return Column("number", lookup[column.values])
