"""Proposed thresholds keep their rank-error bound: a bin weighs under 2 / max_bin of the whole."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rboost

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "sorted": lambda rng, n: np.sort(rng.exponential(size=n)),
    "common values": lambda rng, n: rng.zipf(1.3, n).astype(float),
    "zero inflated": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.2),
}


def proposed_cuts(x, tree_method, max_bin, weights=None, margin=None):
    """A tree with no limits, on labels that rise with x, uses every threshold on offer."""
    ranks = np.unique(x, return_inverse=True)[1]
    model = rboost.Booster(objective="squared_error" if margin is None else "logistic")
    model.tree_method, model.max_bin = tree_method, max_bin
    model.n_estimators, model.max_depth, model.reg_lambda, model.min_child_weight = 1, None, 0, 0
    model.base_score = 0
    tree = model.fit(x[:, None], ranks / ranks.max(), weights, base_margin=margin).trees_[0]
    return np.unique(tree.threshold[tree.left >= 0])


def heaviest_bin(x, cuts, weights):
    """Its share of the weight. A bin of one value cannot be cut, so is left out."""
    bins = np.searchsorted(cuts, x, side="right")
    n_values = np.bincount(np.searchsorted(cuts, np.unique(x), side="right"))
    return np.bincount(bins, weights)[n_values > 1].max() / weights.sum()


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("max_bin", [2, 7, 64, 300])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_bins_are_light_by_sample_weight(distribution, max_bin, method, rng):
    x, weights = DISTRIBUTIONS[distribution](rng, 5000), rng.lognormal(sigma=1.5, size=5000)
    cuts = proposed_cuts(x, method, max_bin, weights)
    assert max_bin // 2 <= len(cuts) < max_bin
    assert heaviest_bin(x, cuts, weights) < 2 / max_bin


def test_approx_weighs_rows_by_hessian_and_hist_does_not(rng):
    x = rng.uniform(-8, 8, 5000)
    hessians = 1 / (2 + 2 * np.cosh(x))  # Those of the logistic loss at the score x.
    approx, hist = (proposed_cuts(x, method, 32, margin=x) for method in ("approx", "hist"))
    assert heaviest_bin(x, approx, hessians) < 2 / 32 < heaviest_bin(x, hist, hessians)
    assert heaviest_bin(x, hist, np.ones(5000)) < 2 / 32


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("distribution", ["sorted", "zero inflated"])
def test_the_bound_holds_where_quantiles_come_from_a_sample(distribution, method, rng):
    x = DISTRIBUTIONS[distribution](rng, 250_000)
    cuts = proposed_cuts(x, method, 256)
    # No cut can divide the zeros, and their nearest neighbours may be outside the sample.
    assert heaviest_bin(x, cuts, np.ones(len(x)) * (x != 0)) < 2 / 256


@pytest.mark.parametrize("method", ["hist", "approx"])
def test_values_that_fit_get_a_bin_each_however_rare(method, rng):
    x = np.zeros(250_000)
    x[rng.choice(len(x), 255, replace=False)] = np.arange(1, 256)
    assert_array_equal(proposed_cuts(x, method, 256), np.arange(255) + 0.5)


@pytest.mark.parametrize("method", ["hist", "approx"])
def test_missing_values_take_one_of_the_bins(method):
    x = np.r_[np.arange(100.0), np.nan]
    assert_array_equal(proposed_cuts(x, method, 5), [-np.inf, 24.5, 49.5, 74.5])
