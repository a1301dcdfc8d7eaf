"""A classifier's `class_weight`, turned into the weights of rows."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from rboost._arrays import Array, Floats
from rboost._classes import Classes
from rboost._dataset import Dataset, Relabelling
from rboost._rows import read_weights
from rboost._scikit import compute_class_weight


def weigher(class_weight: Any, classes: Classes, train: Dataset) -> Relabelling:
    """Return the change that multiplies rows' weights by those of their classes."""
    labels = np.arange(2) if classes.is_multilabel else classes.values
    n_columns = train._n_label_columns
    is_listed = classes.is_multilabel and isinstance(class_weight, list | tuple)
    if is_listed and len(class_weight) != n_columns:
        raise ValueError(f"class_weight must have a dict for each of the {n_columns} labels")
    tables = [
        _table(class_weight[column] if is_listed else class_weight, labels, column, train)
        for column in range(n_columns)
    ]

    def weigh(y: Array, given: Any) -> tuple[Array, Floats]:
        weights = np.ones(len(y)) if given is None else read_weights(given, len(y))
        for table, column in zip(tables, _positions(y), strict=True):
            weights = weights * table[column]
        return y, weights

    return weigh


def _positions(y: Any) -> Array:
    return np.atleast_2d(np.asarray(y).reshape(len(y), -1).T).astype(np.intp)


def _table(class_weight: Any, labels: Array, column: int, train: Dataset) -> Floats:
    """Give each of the `labels` of one column its weight."""
    if isinstance(class_weight, Mapping):
        weights: Floats = compute_class_weight(dict(class_weight), classes=labels, y=labels)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must be finite and at least 0, got {class_weight!r}")
        return weights
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(f"class_weight must be 'balanced', a dict or None, got {class_weight!r}")
    parts = train._label_summaries(partial(_class_totals, column, len(labels)))
    totals = np.array([math.fsum(chain(*terms)) for terms in zip(*parts, strict=True)])
    mean = totals.sum() / np.count_nonzero(totals)
    balanced: Floats = np.divide(mean, totals, out=np.ones(len(labels)), where=totals > 0)
    return balanced


def _class_totals(column: int, n_classes: int, y: Array, given: Any) -> Floats:
    """Return each class's weight as terms with no rounding, so that partitions cannot change it."""
    positions = _positions(y)[column]
    if given is None:
        return np.bincount(positions, minlength=n_classes)[:, None].astype(float)
    rest = read_weights(given, len(y))
    terms: list[Array] = [np.zeros(n_classes)]
    # Each slice has about 20 bits, so that its sums are exact.
    while 0 < (largest := np.abs(rest).max()) < math.inf:
        unit = max(math.ldexp(1.0, math.frexp(largest)[1] - 20), math.ulp(0.0))
        top = np.trunc(rest / unit) * unit
        terms.append(np.bincount(positions, top, n_classes))
        rest = rest - top
    return np.transpose(terms)
