"""A classifier's `class_weight`, turned into the weights of rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rboost._arrays import Array, Floats
from rboost._classes import Classes
from rboost._dataset import Dataset
from rboost._scikit import compute_class_weight


def weigher(class_weight: Any, classes: Classes, train: Dataset) -> Callable[[Dataset], Floats]:
    """Return a function that gives a dataset's weights, times those of its classes."""
    labels = np.arange(2) if classes.is_multilabel else classes.values
    n_columns = train._labels[0].size
    is_listed = classes.is_multilabel and isinstance(class_weight, list | tuple)
    if is_listed and len(class_weight) != n_columns:
        raise ValueError(f"class_weight must have a dict for each of the {n_columns} labels")
    tables = [
        _table(class_weight[at] if is_listed else class_weight, labels, column, train)
        for at, column in enumerate(_positions(train))
    ]

    def weigh(data: Dataset) -> Floats:
        weights = np.ones(len(data)) if data._weights is None else data._weights
        for table, column in zip(tables, _positions(data), strict=True):
            weights = weights * table[column]
        return weights

    return weigh


def _positions(data: Dataset) -> Array:
    return np.atleast_2d(data._labels.T).astype(np.intp)


def _table(class_weight: Any, labels: Array, positions: Array, train: Dataset) -> Floats:
    """Give each of the `labels` of one column its weight."""
    if isinstance(class_weight, Mapping):
        weights: Floats = compute_class_weight(dict(class_weight), classes=labels, y=labels)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must be finite and at least 0, got {class_weight!r}")
        return weights
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(f"class_weight must be 'balanced', a dict or None, got {class_weight!r}")
    totals = np.bincount(positions, train._weights, minlength=len(labels))
    mean = totals.sum() / np.count_nonzero(totals)
    balanced: Floats = np.divide(mean, totals, out=np.ones(len(labels)), where=totals > 0)
    return balanced
