"""XGBoost's data containers."""

import copy
import math
from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np

from rboost import _core
from rboost._arrays import Array, as_array, as_numbers, is_sparse
from rboost._features import Features
from rboost._interop.errors import UnsupportedError
from rboost._interop.schema import ForeignSchema, unnamed_levels
from rboost._limits import check_size
from rboost._messages import unknown
from rboost.xgboost import _sources

_FLOAT_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")


class DMatrix:
    """A float32 copy of the features, with labels and other per-row values.

    Parameters
    ----------
    data : array, sparse matrix, data frame or path
        Absent sparse entries are missing. A text file's path ends in ``?format=libsvm`` or
        ``?format=csv``.
    label : array, optional
    missing : float, optional
        A value that is missing, besides NaN.
    enable_categorical : bool
        Whether a frame may have category columns.
    silent, nthread
        Accepted, and without effect.
    **info
        As for `set_info`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        *,
        missing: float | None = None,
        enable_categorical: bool = True,
        silent: bool = False,
        nthread: int | None = None,
        **info: Any,
    ) -> None:
        shape = getattr(data, "shape", ())
        check_size(shape[:1])
        if math.prod(shape[1:]) > _core.MAX_FEATURES:
            raise ValueError(f"the shape {shape} is past the limit of {_core.MAX_FEATURES} columns")
        self._take(_sources.read(data, missing, enable_categorical=enable_categorical, copy=True))
        self.set_info(label=label, weight=weight, **info)

    @classmethod
    def _view(cls, data: Any, missing: float | None, base_margin: Any) -> Self:
        """Wrap data for one prediction, without copying what is float32 already."""
        matrix = cls.__new__(cls)
        matrix._take(_sources.read(data, missing, enable_categorical=True, copy=False))
        matrix.set_info(base_margin=base_margin)
        return matrix

    def _take(self, source: _sources.Source) -> None:
        self._values, self._names, self._types, self._levels, _, self._undeclared = source
        # Each change makes a new dict, so that a booster can tell whether its cache is stale.
        self._info: dict[str, Array] = {}
        self._binned: tuple[object, _core.Bins] | None = None
        self.set_info(**source.info)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_binned": None}

    def set_info(
        self,
        *,
        group: Any = None,
        qid: Any = None,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
        **fields: Any,
    ) -> None:
        """Set what is not None.

        Parameters
        ----------
        group, qid : array, optional
            For ranking: the number of rows in each query, or each row's query, in sorted order.
        feature_names, feature_types : list of str, optional
            The type ``"c"`` marks a column of category codes.
        **fields : array
            ``label``, ``weight`` (one for each query, in ranking), ``base_margin``,
            ``label_lower_bound`` and ``label_upper_bound``.
        """
        if feature_weights is not None:
            raise UnsupportedError("rboost.xgboost does not support feature_weights")
        for name, values in fields.items():
            if name not in _FLOAT_FIELDS:
                raise TypeError(unknown("field", name, _FLOAT_FIELDS))
            if values is not None:
                self.set_float_info(name, values)
        if qid is not None:
            ids = np.ravel(as_array(qid, "qid"))
            if np.any(ids[1:] < ids[:-1]):
                raise ValueError("qid must be sorted in non-decreasing order, along with the data")
            group = np.unique(ids, return_counts=True)[1]
        if group is not None:
            self.set_group(group)
        if feature_names is not None:
            self.feature_names = feature_names
        if feature_types is not None:
            self.feature_types = feature_types

    def set_float_info(self, field: str, data: Any) -> None:
        """Set one of the fields of `set_info`."""
        if field not in _FLOAT_FIELDS:
            return self.set_info(**{field: data})
        values = as_numbers(as_array(data, field), field).astype(np.float32)
        if field == "weight" or not values.size:
            values = values.ravel()
        elif values.size % max(self.num_row(), 1) or (
            values.ndim > 1 and len(values) != self.num_row()
        ):
            raise ValueError(f"the data has {self.num_row()} rows, but {field} has {len(values)}")
        else:
            values = values.reshape(self.num_row(), -1)
        info = self._info | {field: values}
        self._info = {name: column for name, column in info.items() if column.size}
        return None

    def set_label(self, label: Any) -> None:
        """Set the labels."""
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        """Set the weights."""
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        """Set the raw scores from which rows start, in place of ``base_score``."""
        self.set_float_info("base_margin", margin)

    def set_group(self, group: Any) -> None:
        """Set the number of rows in each query."""
        sizes = np.ravel(group).astype(np.int64)
        if sizes.sum() != self.num_row() or np.any(sizes < 0):
            raise ValueError(f"the groups have {sizes.sum()} rows, but the data {self.num_row()}")
        self._info = self._info | {"group": sizes}

    def get_float_info(self, field: str) -> Array:
        """Return a copy of a field, which is empty if it is not set."""
        if field not in _FLOAT_FIELDS:
            raise ValueError(unknown("field", field, _FLOAT_FIELDS))
        return self._info.get(field, np.zeros(0, np.float32)).flatten()

    def get_uint_info(self, field: str) -> Array:
        """Return ``group_ptr``: the first row of each query, and then the number of rows."""
        if field != "group_ptr":
            raise ValueError(unknown("field", field, ["group_ptr"]))
        sizes = self.get_group()
        return np.cumsum([0, *sizes] if len(sizes) else []).astype(np.uint32)

    def get_label(self) -> Array:
        """Return the labels, with a column for each target if there are several."""
        labels = self._info.get("label", np.zeros((0, 1), np.float32))
        return labels.flatten() if labels.shape[1] == 1 else labels.copy()

    def get_weight(self) -> Array:
        """Return the weights."""
        return self.get_float_info("weight")

    def get_base_margin(self) -> Array:
        """Return the base margin."""
        return self.get_float_info("base_margin")

    def get_group(self) -> Array:
        """Return the number of rows in each query."""
        return self._info.get("group", np.zeros(0)).astype(np.uint32)

    def get_data(self) -> Any:
        """Return the values that are not missing, as a CSR matrix."""
        from scipy import sparse

        if is_sparse(self._values):
            stored = self._values.tocoo()
            kept = ~np.isnan(stored.data)
            cells, places = stored.data[kept], (stored.row[kept], stored.col[kept])
            return sparse.csr_matrix((cells, places), shape=stored.shape)
        present = np.nonzero(~np.isnan(self._values))
        return sparse.csr_matrix((self._values[present], present), shape=self._values.shape)

    def num_row(self) -> int:
        """Count the rows."""
        return int(self._values.shape[0])

    def num_col(self) -> int:
        """Count the features."""
        return int(self._values.shape[1])

    def num_nonmissing(self) -> int:
        """Count the values that are not missing."""
        cells = self._values.data if is_sparse(self._values) else self._values
        return int(np.count_nonzero(~np.isnan(cells)))

    @property
    def feature_names(self) -> Sequence[str] | None:
        """The features' names."""
        return self._names

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        self._names = checked_names(names, self.num_col())

    @property
    def feature_types(self) -> Sequence[str] | None:
        """The features' types, of which only ``"c"`` affects training."""
        return self._types

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        listed = [types] * self.num_col() if isinstance(types, str) else types
        if listed is not None and len(listed) != self.num_col():
            raise ValueError(f"feature_types must have {self.num_col()} entries, got {len(listed)}")
        self._types = None if listed is None else list(listed)

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        """Take some rows. With `allow_groups`, each run of one query's rows becomes a query."""
        if np.asarray(rindex).dtype == bool:  # XGBoost would take it for the rows 0 and 1.
            raise TypeError("a DMatrix is sliced by row numbers: pass np.flatnonzero(mask)")
        rows, part = np.asarray(rindex, dtype=np.int64), copy.copy(self)
        part._values = self._values[rows]
        part._info = {k: v[rows] for k, v in self._info.items() if k not in ("group", "weight")}
        units = rows
        if (query_ids := self._query_ids()) is not None:
            if not allow_groups:
                raise ValueError("a DMatrix with groups is sliced only with allow_groups=True")
            starts = np.flatnonzero(np.diff(query_ids[rows], prepend=-1))
            part._info["group"], units = np.diff(starts, append=len(rows)), query_ids[rows[starts]]
        if "weight" in self._info:
            part._info["weight"] = self._info["weight"][units]
        return part

    def save_binary(self, fname: str | PathLike[str], silent: bool = True) -> None:
        """Write a file that `DMatrix` reads back. XGBoost itself cannot read it."""
        features = self._values, self._names, self._types, self._levels
        _sources.save(_sources.Source(*features, self._info, self._undeclared), fname)

    def _query_ids(self) -> Array | None:
        sizes = self._info.get("group")
        return None if sizes is None else np.repeat(np.arange(len(sizes)), sizes)

    def _row_weights(self) -> Array | None:
        weights, sizes = self._info.get("weight"), self._info.get("group")
        if weights is None or sizes is None:
            return weights
        if len(weights) != len(sizes):
            raise ValueError(f"ranking takes a weight for each of the {len(sizes)} queries")
        return np.repeat(weights / weights.mean(), sizes)

    def _schema(self) -> ForeignSchema:
        """Describe the features for a new model."""
        marked = [at for at, kind in enumerate(self._types or ()) if kind == "c"]
        unnamed = [at for at in marked if at not in self._levels]
        levels, features = {}, Features(self._values, np.nan)
        for at in marked:
            if at in unnamed:
                codes = np.unique(features.column(at).values)
                if np.any((codes < 0) | np.isinf(codes)):
                    raise ValueError(f"feature {at} has category codes below 0, or infinite ones")
                levels[at] = unnamed_levels(codes[codes >= 0].astype(int).tolist())
            else:
                levels[at] = self._levels[at]
        kinds: dict[int, Any] = dict.fromkeys(marked, "category")
        return ForeignSchema(self.num_col(), self._names, kinds, levels, unnamed=unnamed)

    def _features(self, schema: ForeignSchema) -> Features:
        """View the values as a model's features, with its codes for the levels that it names."""
        values = self._values
        if is_sparse(values) and self.num_col() < schema.n_features:
            parts = (values.data, values.indices, values.indptr)
            values = type(values)(parts, shape=(self.num_row(), schema.n_features))
        for at, levels in self._levels.items():
            if at in self._undeclared and (at in schema.unnamed or at not in schema.levels):
                raise TypeError(
                    f"feature {at} holds text, but the model has no names for its levels"
                )
            if at not in schema.unnamed and schema.levels.get(at, levels) != levels:
                if len({type(own[0]) is str for own in (levels, schema.levels[at]) if own}) > 1:
                    raise TypeError(
                        f"feature {at} has levels such as {levels[0]!r}, "
                        f"but the model was fitted on ones such as {schema.levels[at][0]!r}"
                    )
                values = values.copy(order="F") if values is self._values else values
                codes = {level: code for code, level in enumerate(schema.levels[at])}
                lookup = np.array([*(codes.get(level, np.nan) for level in levels), np.nan])
                values[:, at] = lookup[np.nan_to_num(values[:, at], nan=-1).astype(int)]
        return Features(values, np.nan)


class QuantileDMatrix(DMatrix):
    """A `DMatrix` that fixes ``max_bin``. It takes `ref`, and has no need of it."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(data, label, **options)
        self.max_bin = max_bin


def checked_names(names: Sequence[str] | None, count: int) -> list[str] | None:
    """Refuse feature names that are not `count` distinct strings."""
    if names is None:
        return None
    listed = list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError("feature_names must be strings")
    if not len(listed) == len(set(listed)) == count:
        raise ValueError(f"feature_names must be {count} distinct names, got {len(set(listed))}")
    return listed
