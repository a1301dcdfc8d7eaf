"""One column of features, whatever container it came from."""

import datetime as dt
import math
import numbers
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from rboost._arrays import Array, as_numbers, is_missing

Kind: TypeAlias = Literal["number", "category", "datetime", "zoned datetime", "duration", "time"]
Level: TypeAlias = str | int | float


class Column(NamedTuple):
    """Numbers with NaN for missing; for a category, positions in `levels` with -1 for missing.

    Dates, times and durations are numbers of microseconds.
    """

    kind: Kind
    values: Array
    levels: list[Level] | None = None

    def is_all_missing(self) -> bool:
        """Whether the column has no value that would show its kind."""
        return bool(np.all(np.isnan(self.values) if self.levels is None else self.values < 0))


def as_level(value: Any) -> Level:
    """Return the plain value by which a category is stored and matched."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def categorical(codes: Array, levels: Iterable[Any]) -> Column:
    """Make a column from positions in `levels`."""
    return Column("category", codes, [v if type(v) is str else as_level(v) for v in levels])


def numbers_as_category(values: Array) -> Column:
    """Make each distinct number a level."""
    levels, codes = np.unique(values, return_inverse=True)
    n_present = np.count_nonzero(~np.isnan(levels))
    return categorical(np.where(codes < n_present, codes, -1), levels[:n_present].tolist())


def from_numpy(values: Array, name: str) -> Column:
    """Read a one-dimensional array of any dtype."""
    kind = values.dtype.kind
    if kind in "mM":
        return Column("datetime" if kind == "M" else "duration", microseconds(values))
    if kind in "OUST":
        return from_objects(values.tolist(), name)
    return Column("number", as_numbers(values, name))


def from_objects(cells: list[Any], name: str) -> Column:
    """Read Python objects, which must all be of one kind."""
    try:
        present = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    except TypeError as error:
        raise TypeError(
            f"{name} cannot be read: each argument must be a string or a number ({error})"
        ) from None
    examples = {_kind_of(cell): cell for cell in present}
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise TypeError(f"{name} mixes kinds of values, such as {first!r} and {second!r}")
    positions = {cell: position for position, cell in enumerate(present)}
    codes = np.fromiter((positions.get(cell, -1) for cell in cells), np.int32, len(cells))
    kind: Kind = next(iter(examples), "number")
    if kind == "category":
        return categorical(codes, present)
    amounts = [*(map(_amount, present) if kind != "number" else present), np.nan]
    return Column(kind, as_numbers(np.fromiter(amounts, object), name)[codes])


def microseconds(values: Array) -> Array:
    """Turn NumPy times into numbers that do not depend on their unit."""
    whole = values.astype(f"{values.dtype.kind}8[us]")
    amounts = whole.view(np.int64).astype(np.float64)
    if np.datetime_data(values.dtype)[0] == "ns":
        amounts += (values - whole).view(np.int64) / 1000
    amounts[np.isnat(values)] = np.nan
    return amounts


def _kind_of(cell: object) -> Kind:
    if isinstance(cell, str | bytes):
        return "category"
    if isinstance(cell, dt.date | np.datetime64):
        return "zoned datetime" if getattr(cell, "tzinfo", None) else "datetime"
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return "duration"
    return "time" if isinstance(cell, dt.time) else "number"


def _amount(cell: Any) -> float:
    if isinstance(cell, dt.time):
        return ((cell.hour * 60 + cell.minute) * 60 + cell.second) * 1e6 + cell.microsecond
    if getattr(cell, "tzinfo", None):
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    time = np.timedelta64 if _kind_of(cell) == "duration" else np.datetime64
    return float(microseconds(np.array([time(cell)]))[0])
