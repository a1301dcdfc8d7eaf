"""Columns of pandas, polars and pyarrow frames.

Numbers and categories are read through each library's own arrays and codes, which is many times
faster. narwhals reads the other dtypes.
"""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from rboost._arrays import Array
from rboost._columns import (
    Column,
    categorical,
    compacted,
    from_levels,
    from_numpy,
    from_objects,
    microseconds,
)

# Up to this many rows, copying a column costs less than fetching it alone.
_ROWS_WORTH_COPYING = 1000
# Up to this many rows, Python objects cost less than a library's codes.
_ROWS_WORTH_LISTING = 64


class Frame:
    """A data frame, read one column at a time."""

    def __init__(self, native: Any) -> None:
        if isinstance(native, getattr(sys.modules.get("pyarrow"), "RecordBatch", ())):
            native = sys.modules["pyarrow"].table(native)
        try:
            frame = nw.from_native(native, eager_only=True)
        except nw.exceptions.DuplicateError as error:
            raise ValueError(f"X has duplicate column names. {error}") from None
        except TypeError:
            raise TypeError(
                f"X must be an array, a sparse matrix or an eager data frame, got {type(native)}"
            ) from None
        self._native: Any = frame.to_native()
        self._library = frame.implementation
        self._keys = frame.columns
        self.shape = frame.shape
        self.names = list(map(str, self._keys))

    def matrix(self) -> Array | None:
        """Return the whole frame, if it holds only numbers and is one array already, or short."""
        native, is_short = self._native, self.shape[0] <= _ROWS_WORTH_COPYING
        matrix: Array | None = None
        if self._library.is_pandas():
            dtypes = set(native.dtypes.tolist())
            if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes) and (
                is_short or np.may_share_memory(native[:1].to_numpy(), self._series(0).to_numpy())
            ):
                matrix = native.to_numpy(np.result_type(*dtypes))
        elif self._library.is_polars() and is_short:
            dtypes = set(native.dtypes)
            if len(dtypes) == 1 and _is_polars_number(*dtypes):
                matrix = native.to_numpy()
        return matrix

    def column(self, position: int, name: str, *, every_level: bool = True) -> Column:
        """Read a column, which errors call `name`. Unused levels may go, unless `every_level`."""
        series = self._series(position)
        if self._library.is_polars():
            column = _from_polars(series, name, every_level)
        elif self._library.is_pyarrow():
            column = _from_arrow(series, name)
        else:
            column = _from_pandas(series, name, every_level)
        return column or _from_narwhals(series, name)

    def cells(self, position: int) -> list[Any]:
        """Read a column as Python objects."""
        return list(nw.from_native(self._series(position), series_only=True).to_list())

    def select(self, positions: list[int]) -> Any:
        """Return a frame of the same library with these columns."""
        return nw.from_native(self._native, eager_only=True)[:, positions].to_native()

    def _series(self, position: int) -> Any:
        if self._library.is_polars():
            return self._native.to_series(position)
        if self._library.is_pyarrow():
            return self._native.column(position)
        return self._native[self._keys[position]]


def _numbers(values: Array, name: str, *, are_whole: bool) -> Column:
    """Nulls turn integers into a float64 copy, which is halved where float32 is exact."""
    if are_whole and values.dtype == np.float64 and not (np.abs(values) > 2**24).any():
        values = values.astype(np.float32)
    return from_numpy(values, name)


def _from_pandas(series: Any, name: str, every_level: bool) -> Column | None:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.values, name)
    array = series.array
    if dtype.name == "category":
        codes, levels = array.codes, dtype.categories
        if not every_level and len(codes) + _ROWS_WORTH_LISTING < len(levels):
            return from_levels(array.tolist())
        return categorical(codes, levels.tolist())._replace(is_declared=True)
    if hasattr(dtype, "pyarrow_dtype"):
        chunks = array.__arrow_array__()
        return _from_arrow(chunks, name) or _from_narwhals(chunks, name)
    if dtype.kind in "biuf":
        floats = array.to_numpy("f4" if dtype.type is np.float32 else "f8", na_value=np.nan)
        return _numbers(floats, name, are_whole=dtype.kind != "f")
    if dtype.name.startswith("period"):
        return from_numpy(array.to_timestamp().to_numpy(), name)
    if dtype.kind != "O":
        return None
    if dtype.type is str and len(array) > _ROWS_WORTH_LISTING:
        codes, levels = array.factorize()
        return categorical(codes, levels.tolist())
    if dtype.type is str:
        return from_levels(array.tolist())
    return from_objects(np.asarray(array, dtype=object).tolist(), name)


def _is_polars_number(dtype: Any) -> bool:
    """Whether NumPy has this type."""
    return bool(dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)))


def _from_polars(series: Any, name: str, every_level: bool) -> Column | None:
    import polars as pl

    dtype = series.dtype
    if _is_polars_number(dtype):
        return _numbers(series.to_numpy(), name, are_whole=dtype.is_integer())
    if dtype == pl.Boolean:
        return from_numpy(series.cast(pl.UInt8).to_numpy(), name)
    if not isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return None
    is_declared = isinstance(dtype, pl.Enum) and every_level
    if len(series) <= _ROWS_WORTH_LISTING and not is_declared:
        return from_levels(series.to_list())
    if isinstance(dtype, pl.String):  # A private mapping, since the default one never shrinks.
        series = series.cast(pl.Categorical(pl.Categories.random()))
    codes = series.to_physical().cast(pl.Int32)
    codes = (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()
    if is_declared:
        return categorical(codes, dtype.categories.to_list())._replace(is_declared=True)
    codes, examples = compacted(codes)
    return categorical(codes, series.gather(examples).to_list())


def _from_arrow(chunks: Any, name: str) -> Column | None:
    import pyarrow as pa

    dtype = chunks.type
    if pa.types.is_floating(dtype) or pa.types.is_integer(dtype):
        return _numbers(chunks.to_numpy(), name, are_whole=pa.types.is_integer(dtype))
    if pa.types.is_boolean(dtype):
        return from_numpy(chunks.cast("float32" if chunks.null_count else "uint8").to_numpy(), name)
    if not pa.types.is_dictionary(dtype) and "string" not in str(dtype).partition("<")[0]:
        return None
    if len(chunks) <= _ROWS_WORTH_LISTING:
        return from_levels(chunks.to_pylist())
    encoded = chunks.dictionary_encode()
    may_hold_nan = pa.types.is_floating(encoded.type.value_type)
    if may_hold_nan or any(chunk.dictionary.null_count for chunk in encoded.chunks):
        return from_levels(chunks.to_pylist())
    encoded = encoded.cast(pa.dictionary(pa.int32(), encoded.type.value_type)).combine_chunks()
    return categorical(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist())


def _from_narwhals(native: Any, name: str) -> Column:
    series = nw.from_native(native, series_only=True)
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return Column("zoned datetime", microseconds(utc.to_numpy()))
    if dtype in (nw.Datetime, nw.Duration):
        return from_numpy(series.to_numpy(), name)
    if dtype == nw.Date:
        return from_numpy(series.cast(nw.Datetime("us")).to_numpy(), name)
    if dtype.is_nested():
        raise TypeError(f"{name} has the dtype {dtype}; give each part a column of its own")
    return from_objects(series.to_list(), name)
