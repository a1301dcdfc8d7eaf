"""From what a user passes as data to float32 values, as XGBoost would hold them."""

import json
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl
from zipfile import is_zipfile

import numpy as np

from rboost._arrays import as_array, as_numbers, is_sparse
from rboost._columns import Level
from rboost._features import Features
from rboost._interop.errors import UnsupportedError, reading
from rboost._messages import require


class Source(NamedTuple):
    """Features, and whatever came with them."""

    values: Any
    """A float32 array or CSR matrix, with NaN for missing and codes for categories."""
    names: list[str] | None = None
    types: list[str] | None = None
    levels: dict[int, list[Level]] = {}  # noqa: RUF012
    info: dict[str, Any] = {}  # noqa: RUF012
    undeclared: tuple[int, ...] = ()
    """The columns whose codes are in no order that the user chose, such as those of text."""


def read(data: Any, missing: float | None, *, enable_categorical: bool, copy: bool) -> Source:
    """Read an array, a sparse matrix, a frame or a file."""
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):  # A lazy polars frame.
        data = data.collect()
    if isinstance(data, str | PathLike):
        source = _from_file(fspath(data))
    elif hasattr(type(data), "columns") or hasattr(data, "to_frame"):
        frame = data.to_frame() if hasattr(data, "to_frame") else data
        source = _from_frame(frame, enable_categorical)
    elif is_sparse(data):
        source = Source(data.tocsr().astype(np.float32))
    else:
        matrix = as_numbers(as_array(data, "data"), "data").astype(np.float32, copy=copy)
        source = Source(Features(matrix[:, None] if matrix.ndim == 1 else matrix).numbers)
    if missing is None or np.isnan(missing):
        return source
    values = source.values.copy()
    cells = values.data if is_sparse(values) else values
    cells[cells == np.float32(missing)] = np.nan
    return source._replace(values=values)


def save(source: Source, path: str | PathLike[str]) -> None:
    """Write a file that `read` takes: a NumPy archive, and not XGBoost's own buffer."""
    values = source.values
    arrays = {"dense": values}
    if is_sparse(values):
        arrays = {name: getattr(values, name) for name in ("data", "indices", "indptr", "shape")}
    about = [source.names, source.types, list(source.levels.items()), source.undeclared]
    arrays["about"] = json.dumps(about)
    arrays |= {f"info_{name}": column for name, column in source.info.items()}
    with Path(path).open("wb") as file:
        np.savez(file, **arrays)


def _from_frame(frame: Any, enable_categorical: bool) -> Source:
    if hasattr(frame.columns, "levels"):  # A MultiIndex, whose parts XGBoost joins with spaces.
        frame = frame.set_axis([" ".join(map(str, key)) for key in frame.columns], axis=1)
    X = Features(frame)
    values = np.empty((X.n_rows, X.n_columns), np.float32, order="F")
    types, levels, undeclared = [], {}, []
    for at in range(X.n_columns):
        column = X.column(at)
        if column.levels is not None and enable_categorical:
            if set(map(type, column.levels)) not in (set(), {str}, {int}):  # No file can name them.
                raise ValueError(
                    f"XGBoost's levels are all text or all integers, but {X.describe(at)} has "
                    f"{column.levels[:3]}; convert them to text"
                )
            values[:, at] = np.where(column.values < 0, np.nan, column.values)
            levels[at] = column.levels
            types.append("c")
            undeclared += [] if column.is_declared else [at]
        elif column.kind == "number":
            values[:, at] = column.values
            types.append("float" if column.values.dtype.kind == "f" else "int")
        else:
            raise ValueError(
                f"{X.describe(at)} holds {column.kind} values, but XGBoost takes numbers, "
                "and categories with enable_categorical=True"
            )
    return Source(values, X.names, types, levels, {}, tuple(undeclared))


def _from_file(uri: str) -> Source:
    path, _, query = uri.partition("?")
    options = dict(parse_qsl(query))
    if "#" in query:
        raise UnsupportedError("rboost.xgboost does not support a cache file after '#'")
    form = options.pop("format", None)
    if form == "csv":
        return _from_csv(path, options)
    if form not in (None, "libsvm") or options:
        raise UnsupportedError(f"rboost.xgboost cannot read a file with the options {query!r}")
    if form == "libsvm":
        load = require("sklearn.datasets", "sklearn").load_svmlight_file
        values, label, qid = load(path, dtype=np.float32, zero_based=True, query_id=True)
        return Source(values, info={"label": label} | ({"qid": qid} if len(qid) else {}))
    with Path(path).open("rb") as file:
        if not is_zipfile(file):
            raise ValueError(
                f"{path} was not written by rboost's save_binary; "
                "for a text file, add ?format=libsvm or ?format=csv"
            )
    return _from_archive(path)


def _from_csv(path: str, options: dict[str, str]) -> Source:
    cells = np.loadtxt(
        path,
        np.float32,
        comments=None,
        delimiter=options.pop("delimiter", ","),
        converters=lambda cell: np.nan if cell.strip() in ("", "NA") else float(cell),
        ndmin=2,
        encoding="utf-8-sig",
        quotechar='"',
    )
    if others := options.keys() - {"label_column", "weight_column"}:
        raise UnsupportedError(f"rboost.xgboost cannot read a CSV file with {sorted(others)}")
    columns = {name.removesuffix("_column"): int(at) for name, at in options.items()}
    info = {name: cells[:, at] for name, at in columns.items()}
    return Source(np.delete(cells, list(columns.values()), axis=1), info=info)


def _from_archive(path: str) -> Source:
    with reading("saved DMatrix"), np.load(path) as arrays:
        if "dense" in arrays:
            values = arrays["dense"]
        else:
            from scipy import sparse

            parts = (arrays["data"], arrays["indices"], arrays["indptr"])
            values = sparse.csr_matrix(parts, shape=tuple(arrays["shape"]))
            values.check_format()
        names, types, levels, undeclared = json.loads(str(arrays["about"]))
        info = {key[5:]: arrays[key] for key in arrays if key.startswith("info_")}
        return Source(values, names, types, dict(levels), info, tuple(undeclared))
