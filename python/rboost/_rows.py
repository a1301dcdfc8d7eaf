"""What each row has besides its features."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from rboost import _core
from rboost._arrays import Array, Floats, as_array, as_outputs, read_only, view_as_outputs
from rboost._columns import from_numpy
from rboost._limits import check_size
from rboost._team import Team

_RESERVED = ("qid", "sample_weight")


class RowValues(NamedTuple):
    """Labels and margins of shape (k, n), and the other per-row columns.

    Only `labels` may share memory with the caller's arrays. They were given as `label_type`.
    """

    labels: Array
    label_type: np.dtype[Any]
    weights: Floats | None
    margin: Floats | None
    qid: Array | None
    extra: dict[str, Array]

    @classmethod
    def read(
        cls,
        n_rows: int,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        qid: Any = None,
        extra: Any = None,
    ) -> Self:
        """Check the shapes and types of a `Dataset`'s arguments."""
        require_labels(y)
        y = as_array(y, "y")
        check_size(y.shape)
        return cls(
            view_as_outputs(y, "y", n_rows),
            y.dtype if y.dtype.kind in "biuf" else np.dtype(float),
            None if sample_weight is None else read_weights(sample_weight, n_rows),
            None if base_margin is None else _read_margin(base_margin, n_rows),
            None if qid is None else _per_row(qid, "qid", n_rows),
            {
                name: _per_row(values, f"extra[{name!r}]", n_rows)
                for name, values in named_extra(extra).items()
            },
        )

    def targets(self, team: Team) -> _core.Targets:
        """Check the values, and hand them to the engine."""
        query_ids = None if self.qid is None else group_numbers(self.qid, "qid", len(self.qid))
        shard = None if team.core is None else (team.core, team.runs)
        return _core.Targets(self.labels, self.weights, query_ids, shard)

    def by_name(self) -> dict[str, Array]:
        """Return the columns that there are, rows first, by the names that errors give them."""
        columns = {
            "y": self.labels.T,
            "sample_weight": self.weights,
            "base_margin": None if self.margin is None else self.margin.T,
            "qid": self.qid,
        } | {f"extra[{name!r}]": self.extra[name] for name in sorted(self.extra)}
        return {name: values for name, values in columns.items() if values is not None}


class RowCollector:
    """Joins the `RowValues` of consecutive batches."""

    def __init__(self, first: RowValues) -> None:
        self._label_type = first.label_type
        self._extra_names = list(first.extra)
        self._shapes = {name: values.shape[1:] for name, values in first.by_name().items()}
        # These grow in place. Pieces to join would take twice the room, and leave holes behind.
        self._floats = {name: bytearray() for name in ("y", "sample_weight", "base_margin")}
        self._pieces: dict[str, list[Array]] = {name: [] for name in self._shapes}

    def add(self, values: RowValues) -> None:
        """Append a batch, which must have the same columns as the first."""
        columns = values.by_name()
        if odd := sorted(columns.keys() ^ self._shapes.keys()):
            here, before = ("is", "not") if odd[0] in columns else ("is not", "was")
            raise ValueError(f"{odd[0]} {here} given, but {before} in earlier batches")
        for name, column in columns.items():
            if column.shape[1:] != self._shapes[name]:
                raise ValueError(
                    f"each row of {name} has the shape {column.shape[1:]}, "
                    f"but had {self._shapes[name]} in earlier batches"
                )
            if name in self._floats:
                self._floats[name] += column.astype(np.float64, copy=False).tobytes()
            else:
                self._pieces[name].append(column)
        self._label_type = np.result_type(self._label_type, values.label_type)

    def joined(self) -> RowValues:
        """Return the values of all the rows."""
        columns = {name: self._column(name) for name in self._shapes}
        margin = columns.get("base_margin")
        return RowValues(
            columns["y"].T,
            self._label_type,
            columns.get("sample_weight"),
            None if margin is None else np.ascontiguousarray(margin.T),
            columns.get("qid"),
            {name: columns[f"extra[{name!r}]"] for name in self._extra_names},
        )

    def _column(self, name: str) -> Array:
        if name in self._floats:
            return read_only(np.frombuffer(self._floats[name]).reshape(-1, *self._shapes[name]))
        pieces = self._pieces[name]
        # NumPy would turn the numbers among text into text.
        is_mixed = len({piece.dtype.kind in "US" for piece in pieces}) > 1
        return read_only(np.concatenate(pieces, dtype=object if is_mixed else None))


def require_labels(y: Any) -> None:
    """Refuse a fit without labels, in the words that scikit-learn looks for."""
    if y is None:
        raise ValueError("rboost requires y to be passed, but the target y is None")


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Copy `sample_weight` as one number for each row."""
    weights = as_outputs(sample_weight, "sample_weight", n_rows)
    if len(weights) != 1:
        raise ValueError(f"sample_weight must have one value for each row, got {len(weights)}")
    return read_only(weights[0].copy())


def _read_margin(base_margin: Any, n_rows: int) -> Floats:
    margin = as_outputs(base_margin, "base_margin", n_rows)
    if not np.isfinite(margin).all():
        output, row = np.argwhere(~np.isfinite(margin))[0]
        raise ValueError(f"base_margin must be finite, but row {row} has {margin[output, row]}")
    return margin.copy()


def _per_row(values: Any, name: str, n_rows: int) -> Array:
    array = as_array(values, name)
    if array.shape[:1] != (n_rows,):
        raise ValueError(f"X has {n_rows} rows but {name} has the shape {array.shape}")
    return read_only((array[:, 0] if array.shape[1:] == (1,) else array).copy())


def named_extra(extra: Any) -> dict[str, Any]:
    """Read `extra`, a mapping, a frame or None, as columns by name."""
    if extra is None:
        return {}
    if hasattr(type(extra), "columns"):
        names = getattr(extra, "column_names", extra.columns)  # pyarrow's columns are arrays.
        extra = {name: extra[name] for name in names}
    if not isinstance(extra, Mapping):
        raise TypeError(f"extra must map names to columns, got {type(extra).__name__}")
    for name in extra:
        if not isinstance(name, str) or name in _RESERVED:
            raise ValueError(f"extra's names must be text other than {_RESERVED}, got {name!r}")
    return dict(extra)


def group_numbers(groups: Any, name: str, n_rows: int) -> Array:
    """Turn each row's query or group, a number or text, into an integer of the same order."""
    ids = _per_row(groups, name, n_rows)
    if ids.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, got the shape {ids.shape}")
    if ids.dtype.kind in "iu":
        return ids.astype(np.int64)
    column = from_numpy(ids, name)
    missing = np.isnan(column.values) if column.levels is None else column.values < 0
    if missing.any():
        raise ValueError(f"{name} is missing in row {missing.argmax()}")
    # Sorting all the rows is slow, and deaf to Ctrl-C.
    if ids.dtype.kind == "f":
        sizes = np.abs(ids).astype(np.float64, copy=False).view(np.int64)
        return np.where(ids < 0, -sizes, sizes)
    if column.levels is not None:
        return np.unique(np.array(column.levels, object), return_inverse=True)[1][column.values]
    return np.unique(ids, return_inverse=True)[1].astype(np.int64)
