"""Arrays as the engine reads them, and scores as users see them."""

import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

_ENGINE_DTYPES = frozenset(map(np.dtype, ("float32", "float64", "uint8", "int32", "int64")))
_BRIEF_ENTRIES = 1 << 21


class Compressed(NamedTuple):
    """A sparse matrix for the engine, whose lanes are its rows or its columns."""

    starts: NDArray[np.int64]
    indexes: NDArray[np.int32]
    values: Array
    lane_length: int
    by_row: bool
    absent: float


Table: TypeAlias = Array | list[Array] | Compressed
"""Features for the engine: a matrix, columns of shape (n, 1), or a sparse matrix."""


def packed(values: Array, dtype: type = np.float64) -> Array:
    """Lay an array out as the engine reads it. One that came over a network may be unaligned."""
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def is_sparse(value: object) -> bool:
    """Whether `value` is a SciPy sparse matrix or array, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def is_dask(value: object) -> bool:
    """Whether `value` is a Dask collection, or a `Dataset` of such, without importing Dask."""
    return type(value).__module__.startswith(("dask.", "rboost._dask."))


def is_missing(value: object) -> bool:
    """Whether a Python object stands for a missing value."""
    pandas = sys.modules.get("pandas")
    if value is None or (pandas is not None and value is pandas.NA):
        return True
    return value != value  # NaN and NaT


def as_array(values: Any, name: str) -> Array:
    """View `values` as a plain array, in which masked cells are missing."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, str):
        raise TypeError(f"{name} is the text {values!r}: pass the data itself, not its name")
    if is_sparse(values):
        values = values.toarray()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None
    if isinstance(values, list | tuple) and array.dtype.kind in "US":
        return np.array(values, dtype=object)  # Else the numbers among text would become text.
    if hasattr(values, "filled") and np.ma.is_masked(values):
        return np.where(values.mask, np.nan if array.dtype.kind in "fiub" else None, array)  # type: ignore[arg-type]
    return array


def as_numbers(array: Array, name: str) -> Array:
    """Return the same numbers in a type and alignment that the engine reads, copied if need be."""
    if array.dtype in _ENGINE_DTYPES and array.flags.aligned:
        return array
    kind = array.dtype.kind
    if kind == "b":
        return array.view(np.uint8)
    if kind in "fiu":
        exact_in_float32 = array.dtype.itemsize <= (4 if kind == "f" else 2)
        return array.astype(np.float32 if exact_in_float32 else np.float64)
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if kind != "O":
        raise TypeError(f"{name} must hold numbers, but has the dtype {array.dtype}")
    cells = [np.nan if is_missing(cell) else cell for cell in array.flat]
    for cell in cells:
        if isinstance(cell, str | bytes):
            raise TypeError(f"{name} must hold numbers, but has the text {cell!r}")
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells)).reshape(array.shape)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def as_outputs(values: Any, name: str, n_rows: int) -> Floats:
    """Turn per-row numbers of shape (n,) or (n, k) into the engine's (k, n)."""
    return packed(view_as_outputs(values, name, n_rows))


def view_as_outputs(values: Any, name: str, n_rows: int) -> Array:
    """Give per-row numbers the shape (k, n), without a copy if the engine can read them."""
    array = as_numbers(as_array(values, name), name)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have the shape (n,) or (n, k), got {array.shape}")
    if len(array) != n_rows:
        raise ValueError(f"X has {n_rows} rows but {name} has {len(array)}")
    return np.atleast_2d(array.T)


def as_rows(outputs: Floats) -> Floats:
    """View the engine's (k, n) as (n,) for one output, or else as (n, k)."""
    rows: Floats = outputs[0] if len(outputs) == 1 else outputs.T
    return rows


def read_only(array: Array) -> Array:
    """Return a view that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def compress(matrix: Any, *, by_row: bool, absent: float) -> Compressed:
    """Turn a SciPy sparse matrix into the engine's, leaving the caller's unchanged."""
    if matrix.nnz < _BRIEF_ENTRIES:
        matrix = _canonical(matrix, by_row)
    else:
        from concurrent.futures import ThreadPoolExecutor, wait  # It is slow to import.

        # SciPy is deaf to Ctrl-C, which this thread can notice while it waits for another.
        executor = ThreadPoolExecutor(1)
        converting = executor.submit(_canonical, matrix, by_row)
        executor.shutdown(wait=False)
        while not converting.done():  # A signal may not wake a wait that has no end.
            wait([converting], timeout=0.05)
        matrix = converting.result()
    lane_length = matrix.shape[1 if by_row else 0]
    if lane_length > np.iinfo(np.int32).max:
        raise ValueError(f"a sparse X of shape {matrix.shape} is past the limit of 2**31 - 1")
    return Compressed(
        packed(matrix.indptr, np.int64),
        packed(matrix.indices, np.int32),
        as_numbers(matrix.data, "X")[:, None],
        lane_length,
        by_row,
        absent,
    )


def _canonical(matrix: Any, by_row: bool) -> Any:
    matrix = matrix.tocsr() if by_row else matrix.tocsc()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
