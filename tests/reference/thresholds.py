"""Where a feature may be cut."""

import numpy as np


def midpoints(values):
    """A threshold between each two rising values, which `x < threshold` separates."""
    below, above = values[:-1], values[1:]
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where(middle > below, middle, above)


def quantile_cuts(x, weight, max_bin):
    """The thresholds between at most `max_bin` bins of about equal weight."""
    present = ~np.isnan(x)
    n_bins = max_bin - (not present.all())
    values, position = np.unique(x[present], return_inverse=True)
    if len(values) <= n_bins:
        return midpoints(values)

    # A very common value counts for at most two shares, which leaves more bins for the others.
    mass = np.bincount(position, weight[present])
    share = mass.sum() / n_bins
    while (smaller := np.minimum(mass, 2 * share).sum() / n_bins) < share * (1 - 1e-14):
        share = smaller
    mass = np.minimum(mass, 2 * share)

    # A value goes to the share in which its middle lies; on an edge, to the upper one.
    bins = np.floor((np.cumsum(mass) - mass / 2) / share + 1e-7)
    return midpoints(values)[np.diff(bins) > 0]
