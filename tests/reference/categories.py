"""The best way to divide a node's rows by a categorical feature.

Sort the levels by their mean gradient, and the best division is a cut in that order. With many
levels that would fit noise, so each level's effect is first shrunk toward the node's mean, and
the levels that are mostly noise are pooled.
"""

import numpy as np

from reference.gain import first_best
from reference.splits import Split, split_savings

FEW_LEVELS = 8


def best_level_set(feature, x, g, h, noise, bounds, settings):
    """`noise` is Σ w g² / Σ w h over the whole tree: the variance of G for each unit of H."""
    levels, position = np.unique(x, return_inverse=True)  # NaN is one more level, the last.
    if len(levels) < 2:
        return None
    G, H = np.bincount(position, g), np.bincount(position, h)
    excess = G - H * G.sum() / H.sum()
    s = smoothing(excess, H, noise)
    outstanding = (H.mean() <= H) & (excess**2 > 5**2 * noise * H)
    alone = (s / 3 <= H) | outstanding

    # The other levels are pooled into one more unit, the last.
    unit = np.where(alone, np.cumsum(alone) - 1, alone.sum())
    G, H, excess = (np.bincount(unit, sums) for sums in (G, H, excess))
    if len(H) < 2:
        return None
    order = np.argsort(to_20_bits(excess / (H + s)), kind="stable")

    G_left, H_left = np.cumsum(G[order])[:-1], np.cumsum(H[order])[:-1]
    savings = split_savings(G_left, H_left, G.sum(), H.sum(), 0, bounds, settings)
    best = first_best(savings)
    is_left = np.isin(unit, order[: best + 1])
    sides = tuple(side[~np.isnan(side)] for side in (levels[is_left], levels[~is_left]))
    return Split(feature, savings[best], 0.0, np.isnan(levels[is_left]).any(), sides)


def smoothing(excess, H, noise):
    """noise / spread, where the spread of the true effects is what noise leaves unexplained."""
    if len(H) <= FEW_LEVELS:
        return 0
    unexplained = np.sum(excess**2 / H) - (len(H) - 1) * noise
    spread = unexplained / (H.sum() - np.sum(H**2) / H.sum())
    return min(noise / spread if spread > 0 else np.inf, 1000 * H.sum())


def to_20_bits(values):
    """So that effects which differ only by rounding keep the order of their levels."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(fraction * 2**21), exponent)
