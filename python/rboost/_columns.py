"""One column of features, whatever container it came from."""

import datetime as dt
import math
import numbers
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import count, repeat
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from rboost._arrays import Array, as_numbers, is_missing

Kind: TypeAlias = Literal["number", "category", "datetime", "zoned datetime", "duration", "time"]
Level: TypeAlias = str | int | float

_ROWS_WORTH_SORTING = 500


class Column(NamedTuple):
    """Numbers with NaN for missing; for a category, positions in `levels` with -1 for missing.

    Dates, times and durations are numbers of microseconds. `is_declared` says that the user
    fixed the order of the levels, as in an enum.
    """

    kind: Kind
    values: Array
    levels: list[Level] | None = None
    is_declared: bool = False

    def is_all_missing(self) -> bool:
        """Whether the column has no value that would show its kind."""
        return bool(np.all(np.isnan(self.values) if self.levels is None else self.values < 0))


def as_level(value: Any) -> Level:
    """Return the plain value by which a category is stored and matched."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, dt.datetime | dt.timedelta):
        return _spelt(value)
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def categorical(codes: Array, levels: Iterable[Any]) -> Column:
    """Make a column from positions in `levels`."""
    plain = list(levels)
    if not {str, int, bool}.issuperset(map(type, plain)):
        plain = list(map(as_level, plain))
    return Column("category", codes, plain)


def compacted(codes: Array) -> tuple[Array, Array]:
    """Renumber the codes in use from 0, keeping -1. Also return a row that has each."""
    codes = codes.astype(np.intp, copy=False)
    rows = np.full(codes.max(initial=0) + 2, -1)  # The last entry serves the code -1.
    rows[codes] = np.arange(len(codes))
    is_used = rows >= 0
    is_used[-1] = False
    return np.where(is_used, is_used.cumsum(dtype=np.int32) - 1, -1).take(codes), rows[is_used]


def numbers_as_category(values: Array) -> Column:
    """Make each distinct number a level."""
    if len(values) > _ROWS_WORTH_SORTING and (offsets := _small_offsets(values)) is not None:
        codes, examples = compacted(offsets)
        return categorical(codes, values[examples].tolist())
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


def from_levels(cells: list[Any]) -> Column:
    """Read Python objects as categories, whatever they are."""
    return categorical(*_factorize(cells))


def from_objects(cells: list[Any], name: str) -> Column:
    """Read Python objects, which must all be of one kind."""
    try:
        codes, present = _factorize(cells)
    except TypeError as error:
        raise TypeError(
            f"{name} cannot be read: each argument must be a string or a number ({error})"
        ) from None
    examples = {_kind_of(cell): cell for cell in present}
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise TypeError(f"{name} mixes kinds of values, such as {first!r} and {second!r}")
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


def look_up(codes: Mapping[Any, int], keys: list[Any]) -> Array:
    """Return each key's code, or -1 if it has none."""
    return np.fromiter(map(codes.get, keys, repeat(-1)), np.int32, len(keys))


def _spelt(value: dt.datetime | dt.timedelta) -> str:
    """Write a time as the same text whatever its library and zone, and midnight as its date."""
    if isinstance(value, dt.timedelta):
        return str(dt.timedelta(value.days, value.seconds, value.microseconds))
    return str(value.astimezone(dt.UTC) if value.tzinfo else value).removesuffix(" 00:00:00")


def _factorize(cells: list[Any]) -> tuple[Array, list[Any]]:
    present = [cell for cell in dict.fromkeys(cells) if type(cell) is str or not is_missing(cell)]
    return look_up(dict(zip(present, count())), cells), present


def _small_offsets(values: Array) -> Array | None:
    """Count up from the least value, with -1 for NaN, if all are whole and in a short range."""
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    if not -(2**24) < float(least) <= float(most) < min(2**24, float(least) + len(values)):
        return None
    if values.dtype.kind != "f":
        return values.astype(np.intp) - int(least)
    filled = np.where(np.isnan(values), least - 1, values)
    whole = filled.astype(np.intp)
    return whole - int(least) if np.array_equal(whole, filled) else None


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
