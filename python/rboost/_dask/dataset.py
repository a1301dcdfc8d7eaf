"""A `Dataset` whose rows are in Dask collections."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self

from rboost._arrays import as_array, is_dask
from rboost._dask.partitions import Partitions
from rboost._dataset import Dataset, Relabelling, Summary
from rboost._features import NOT_IN_ONE_PLACE
from rboost._rows import named_extra, require_labels


class DaskDataset(Dataset):
    """Only describes the rows. Each fit has the workers read and check them."""

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        require_labels(y)
        if getattr(X, "ndim", None) != 2:
            raise ValueError(f"X must be a Dask frame or 2-dimensional array, got {X!r}")
        self._given = (X, y)
        self._weights, self._margin, self._qid = sample_weight, base_margin, qid
        self._extra = named_extra(extra)
        self.relabellings: tuple[Relabelling, ...] = ()
        columns = {"y": y, "sample_weight": sample_weight, "base_margin": base_margin, "qid": qid}
        columns |= {f"extra[{name!r}]": values for name, values in self._extra.items()}
        self.columns = {"X": X} | {
            name: values if is_dask(values) else as_array(values, name)
            for name, values in columns.items()
            if values is not None
        }

    def __len__(self) -> int:
        X = self._given[0]
        return len(X if hasattr(X, "columns") else X.copy().compute_chunk_sizes())

    def __repr__(self) -> str:
        return f"<rboost.Dataset of {self._given[0].npartitions} Dask partitions>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Dataset of Dask collections cannot be pickled: make it anew")

    @property
    def _features(self) -> NoReturn:  # type: ignore[override]
        raise TypeError(NOT_IN_ONE_PLACE)

    _labels = _features

    @property
    def _n_label_columns(self) -> int:
        y = self.columns["y"]
        return 1 if y.ndim == 1 else int(y.shape[1])

    def _relabelled(self, change: Relabelling) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), relabellings=(*self.relabellings, change))
        return twin

    def _label_summaries(self, summarise: Summary) -> list[Any]:
        names: list[str] = [name for name in ("y", "sample_weight") if name in self.columns]
        # The first Dask collection says where the work is done.
        if not any(is_dask(self.columns[name]) for name in names):
            names.append("X")
        names.sort(key=lambda name: not is_dask(self.columns[name]))
        with Partitions({name: self.columns[name] for name in names}) as partitions:
            return partitions.map_labels(self.relabellings, summarise)
