"""Columns of pandas, polars and pyarrow frames."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from rboost._columns import Column, categorical, from_numpy, from_objects, microseconds


class Frame:
    """A data frame, read one column at a time."""

    def __init__(self, native: Any) -> None:
        try:
            self._frame = nw.from_native(native, eager_only=True)
        except nw.exceptions.DuplicateError as error:
            raise ValueError(f"X has duplicate column names. {error}") from None
        except TypeError:
            raise TypeError(
                f"X must be an array, a sparse matrix or an eager data frame, got {type(native)}"
            ) from None
        self._keys = self._frame.columns
        self.shape = self._frame.shape
        self.names = [str(key) for key in self._keys]

    def column(self, position: int, name: str) -> Column:
        """Read a column, which errors call `name`."""
        series = self._frame.get_column(self._keys[position])
        if series.implementation.is_pandas():
            plain = series.to_native().dtype
            if isinstance(plain, np.dtype) and plain.kind != "O":
                return from_numpy(series.to_native().to_numpy(), name)
        dtype = series.dtype
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            return _factorize(series, name)
        if dtype == nw.Boolean or (dtype.is_numeric() and not dtype.is_decimal()):
            if series.null_count() or dtype == nw.Int128:
                series = series.cast(
                    nw.Float32 if dtype in (nw.Float32, nw.Boolean) else nw.Float64
                )
            return from_numpy(series.to_numpy(), name)
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return Column("zoned datetime", microseconds(_numpy_times(utc)))
        if dtype in (nw.Datetime, nw.Duration):
            return from_numpy(_numpy_times(series), name)
        if dtype == nw.Date:
            return from_numpy(_numpy_times(series.cast(nw.Datetime("us"))), name)
        if dtype.is_nested():
            raise TypeError(f"{name} has the dtype {dtype}; give each part a column of its own")
        return from_objects(series.to_list(), name)


def _numpy_times(series: nw.Series[Any]) -> Any:
    return series.to_native().to_numpy() if series.implementation.is_pandas() else series.to_numpy()


def _factorize(series: nw.Series[Any], name: str) -> Column:
    """Use each library's own codes, which narwhals does not expose."""
    native = series.to_native()
    if series.implementation.is_polars():
        levels = (
            native.dtype.categories if series.dtype == nw.Enum else native.drop_nulls().unique()
        )
        levels = nw.from_native(levels, series_only=True).cast(nw.String).to_list()
        codes = series.cast(nw.Enum(levels)).to_native().to_physical().cast(int).fill_null(-1)
        return categorical(codes.to_numpy(), levels)
    if series.implementation.is_pyarrow():
        encoded = native.dictionary_encode().unify_dictionaries().combine_chunks()
        if encoded.dictionary.null_count:
            return from_objects(series.to_list(), name)
        codes = encoded.indices.cast("int32").fill_null(-1)
        return categorical(codes.to_numpy(), encoded.dictionary.to_pylist())
    if native.dtype.name == "category":
        return categorical(native.array.codes, native.dtype.categories.tolist())
    codes, levels = native.factorize()
    levels = levels.tolist()
    if not all(isinstance(level, str) for level in levels):  # An object column may hold anything.
        return from_objects(series.to_list(), name)
    return categorical(codes, levels)
