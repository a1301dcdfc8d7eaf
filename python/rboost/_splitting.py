"""Which rows are held out."""

import numbers
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rboost._arrays import Array
from rboost._dataset import Dataset
from rboost._messages import warn
from rboost._rows import group_numbers

Rows: TypeAlias = NDArray[np.intp]
Split: TypeAlias = tuple[Rows, Rows]
"""The rows to train on, and those held out."""


def make_folds(
    folds: Any, data: Dataset, strata: Array | None, groups: Any, seed: int
) -> list[Split]:
    """Read the `folds` of `rboost.cv`. A count deals whole groups, or else each stratum's rows."""
    groups = data._qid if groups is None else groups
    if isinstance(folds, numbers.Integral):
        units, order = _deal(len(data), strata, groups, seed)
        if not 2 <= int(folds) <= len(order):
            unit = "rows" if groups is None else "groups"
            raise ValueError(
                f"folds must be between 2 and the number of {unit}, {len(order)}, got {folds}"
            )
        fold_of = np.empty(len(order), np.intp)
        fold_of[order] = np.arange(len(order)) % int(folds)
        return [_split(fold_of[units] == fold) for fold in range(int(folds))]
    if hasattr(folds, "split") and not isinstance(folds, str):
        folds = folds.split(data._given[0], data._labels, groups)
    if not isinstance(folds, Iterable) or isinstance(folds, str):
        raise TypeError(
            "folds must be a number, a scikit-learn splitter or (train, test) pairs of row "
            f"numbers, got {folds!r}"
        )
    splits = [_checked_split(pair, len(data), number) for number, pair in enumerate(folds)]
    if not splits:
        raise ValueError("folds is empty. A generator can be used only once")
    return splits


def warn_of_split_queries(splits: list[Split], data: Dataset) -> None:
    """Warn if a fold trains on some rows of a query, and is measured on others."""
    if data._qid is None:
        return
    queries = group_numbers(data._qid, "qid", len(data))
    for number, (train, held) in enumerate(splits):
        if np.isin(queries[held], queries[train]).any():
            warn(
                f"fold {number} trains on rows of its held-out queries, which flatters its score; "
                "give a number of folds, or a splitter that keeps each qid whole"
            )
            return


def hold_out(fraction: Any, data: Dataset, strata: Array | None, seed: int) -> Split:
    """Hold out a share of the queries, or else of each stratum's rows."""
    if not isinstance(fraction, numbers.Real) or not 0 < float(fraction) < 1:
        raise ValueError(f"validation_fraction must be in (0, 1), or None, got {fraction!r}")
    units, order = _deal(len(data), strata, data._qid, seed)
    if len(order) < 2:
        raise ValueError("validation_fraction needs at least 2 rows or queries, but got 1 sample")
    count = min(max(round(float(fraction) * len(order)), 1), len(order) - 1)
    held = np.zeros(len(order), bool)
    held[order[((np.arange(count) + 0.5) * len(order) / count).astype(np.intp)]] = True
    return _split(held[units])


def _deal(n_rows: int, strata: Array | None, groups: Any, seed: int) -> tuple[Array, Rows]:
    """Return each row's unit, and the units shuffled with like beside like.

    Evenly spaced picks from that order have their share of each stratum, or each size of group.
    """
    if groups is None:
        units, likeness = np.arange(n_rows), np.zeros(n_rows) if strata is None else strata
    else:
        units = np.unique(group_numbers(groups, "groups", n_rows), return_inverse=True)[1]
        likeness = -np.bincount(units)
    shuffled = np.random.default_rng(seed).permutation(len(likeness))
    return units, shuffled[np.argsort(likeness[shuffled], kind="stable")]


def _split(is_held: NDArray[np.bool_]) -> Split:
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _checked_split(pair: Any, n_rows: int, number: int) -> Split:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise TypeError(f"fold {number} must be a pair (train, test) of row numbers")
    parts = []
    for rows in map(np.asarray, pair):
        if rows.dtype == bool and rows.shape == (n_rows,):
            rows = np.flatnonzero(rows)
        if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
            raise ValueError(f"each part of fold {number} must list at least one row number")
        if rows.min() < 0 or rows.max() >= n_rows:
            raise ValueError(f"fold {number} has row numbers outside 0 to {n_rows - 1}")
        parts.append(rows.astype(np.intp))
    train, held = parts
    if (shared := np.isin(held, train)).any():
        raise ValueError(f"fold {number} trains on its held-out row {held[shared.argmax()]}")
    return train, held
