"""The best way to divide a node's rows by one feature."""

from dataclasses import dataclass

import numpy as np

from reference.gain import best_step, first_best, saving
from reference.thresholds import midpoints


@dataclass
class Split:
    feature: int
    saving: float  # The two children's together.
    threshold: float
    missing_left: bool
    levels: tuple = ()  # For a categorical feature, those that go left and those that go right.

    def goes_left(self, X):
        x = X[:, self.feature]
        if self.levels:  # A level that the node never saw goes with the missing rows.
            left, right = (np.isin(x, side) for side in self.levels)
            return np.where(left | right, left, self.missing_left)
        return np.where(np.isnan(x), self.missing_left, x < self.threshold)


def best_threshold(feature, x, g, h, cuts, bounds, settings):
    """Try each of `cuts`, or every midpoint if there are none, with NaN on either side."""
    missing = np.isnan(x)
    order = np.argsort(x)[: np.count_nonzero(~missing)]  # NaN sorts last.
    thresholds = midpoints(np.unique(x[order])) if cuts is None else cuts
    n_below = np.searchsorted(x[order], thresholds)
    divides = (n_below > 0) & (n_below < len(order))
    thresholds, n_below = thresholds[divides], n_below[divides]

    # The candidates, in the order that breaks ties. Nothing is below −∞, so that threshold
    # parts the missing rows from all the others.
    if missing.any() and not missing.all():
        thresholds = np.r_[-np.inf, np.repeat(thresholds, 2)]
        missing_left = np.r_[True, np.tile([True, False], len(n_below))]
        n_below = np.r_[0, np.repeat(n_below, 2)]
    else:
        missing_left = np.zeros(len(thresholds), dtype=bool)
    G_left = np.r_[0, np.cumsum(g[order])][n_below] + missing_left * g[missing].sum()
    H_left = np.r_[0, np.cumsum(h[order])][n_below] + missing_left * h[missing].sum()

    direction = settings.monotone_constraints.get(feature, 0) * (thresholds > -np.inf)
    savings = split_savings(G_left, H_left, g.sum(), h.sum(), direction, bounds, settings)
    if len(savings) == 0:
        return None
    best = first_best(savings)
    return Split(feature, savings[best], thresholds[best], missing_left[best])


def split_savings(G_left, H_left, G, H, direction, bounds, settings):
    """What each candidate's children save, or −∞ where it is not allowed."""
    left = (G_left, H_left, bounds, settings)
    right = (G - G_left, H - H_left, bounds, settings)
    heavy_enough = np.minimum(H_left, H - H_left) >= settings.min_child_weight * (1 - 1e-9)
    in_order = direction * (best_step(*right) - best_step(*left)) >= 0
    return np.where(heavy_enough & in_order, saving(*left) + saving(*right), -np.inf)
