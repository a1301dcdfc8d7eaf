"""Thresholds between rboost, which compares in float64, and XGBoost, which rounds first."""

from collections import defaultdict

import numpy as np

from rboost._arrays import Array, Floats
from rboost._interop.forest import Forest, Nodes

EXACT_INTEGERS = 2**24
_ROUNDING = 1e-13  # Relative. Midpoints of different pairs of float64 agree to within this.
_HALF_HOUR = 1.8e9  # In microseconds. Dates and whole hours are multiples of it in most zones.


def widened(threshold: Array) -> Floats:
    """Find the least float64 that rounds to each float32, so that every number keeps its side."""
    below = np.nextafter(threshold, np.float32(-np.inf))
    # In rounding, an infinity acts as the next power of two.
    ends = np.clip(np.array([below, threshold], np.float64), -(2.0**128), 2.0**128)
    middle = ends.mean(axis=0)
    least = np.where(middle.astype(np.float32) == threshold, middle, np.nextafter(middle, np.inf))
    return np.where(threshold == -np.inf, -np.inf, least)


def narrowed(threshold: Floats) -> Array:
    """Round so that the likeliest of the numbers that round like a threshold keeps its side.

    That is the float32 itself, unless the threshold is a short decimal. Midway between 0.6 and 0.8,
    it comes from float64 data, in which 0.7 will turn up. So will the day between two dates.
    """
    with np.errstate(all="ignore"):
        nearest = threshold.astype(np.float32)
        decimal, size = nearest.astype(str).astype(np.float64), np.abs(threshold)
        is_decimal = (np.abs(decimal - threshold) <= _ROUNDING * size) & (size < EXACT_INTEGERS)
        goes_left = np.where(is_decimal, decimal, nearest) < threshold
        goes_left &= threshold % _HALF_HOUR != 0
        return np.where(goes_left, np.nextafter(nearest, np.float32(np.inf)), nearest)


def blurred_features(forest: Forest) -> list[int]:
    """List the features in which the trees make distinctions that float32 cannot."""
    blurred, thresholds = set(), defaultdict(set)
    for tree in forest.trees():
        is_numeric = (tree.left >= 0) & np.isfinite(tree.threshold)
        is_numeric[list(tree.categories)] = False
        blurred.update(tree.feature[is_numeric & _repeats_an_ancestor(tree)].tolist())
        splits = tree.feature[is_numeric].tolist(), tree.threshold[is_numeric].tolist()
        for feature, threshold in zip(*splits, strict=True):
            thresholds[feature].add(threshold)
    too_fine = {at for at, own in thresholds.items() if _are_too_fine(np.sort(list(own)))}
    return sorted(blurred | too_fine)


def _repeats_an_ancestor(tree: Nodes) -> Array:
    """Mark the splits that rounding merges with one above them, which cuts off a branch."""
    rounded, parents = narrowed(tree.threshold), tree.parents()
    # Only a split that merges with some other need look above it, which is slow in a deep tree.
    order = np.lexsort((tree.threshold, tree.feature))
    merges = (np.diff(tree.feature[order]) == 0) & (rounded[order][1:] == rounded[order][:-1])
    merges &= tree.threshold[order][1:] != tree.threshold[order][:-1]
    nodes = np.flatnonzero(np.isin(rounded, rounded[order][1:][merges]))
    repeats, above = np.zeros(len(parents), bool), nodes
    while len(nodes := nodes[parents[above] >= 0]):
        above = parents[above][parents[above] >= 0]
        is_alike = (tree.feature[above] == tree.feature[nodes]) & (rounded[above] == rounded[nodes])
        repeats[nodes] |= is_alike & (tree.threshold[above] != tree.threshold[nodes])
    return repeats


def _are_too_fine(thresholds: Floats) -> bool:
    """Judge one feature's distinct thresholds, which rise."""
    rounded = narrowed(thresholds)
    if np.isinf(rounded).any() or thresholds[0] < np.finfo(np.float32).min:
        return True
    is_inexact = widened(rounded) != thresholds  # One that came from XGBoost goes back exactly.
    thresholds, rounded = thresholds[is_inexact], rounded[is_inexact]
    # Midpoints of float32 values are mostly on this grid, and then rounding moves no value across.
    spacing = np.abs(np.spacing(rounded)).astype(np.float64)
    if 2 * np.count_nonzero(thresholds % (spacing / 8) == 0) >= len(thresholds):
        return False
    are_apart = np.diff(thresholds) > _ROUNDING * np.abs(thresholds[1:])
    parts_integers = (spacing > 1) & (thresholds % 1 == 0.5)
    return bool(np.any(are_apart & (rounded[1:] == rounded[:-1])) or parts_integers.any())
