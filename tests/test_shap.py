"""SHAP values and interactions, against the definition of a Shapley value."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rboost
from handmade import goes_left, leaf_tree, load, random_rows, random_tree, split


def expectation(tree, X, known):
    """The tree's mean when rows follow the splits on `known` features, and the cover elsewhere."""
    reach, total = {0: np.ones(len(X))}, 0.0
    for node, left in enumerate(tree["left"]):
        if left < 0:
            total += reach[node] * tree["value"][node]
            continue
        covers = tree["cover"][left : left + 2]
        share = covers[0] / sum(covers) if sum(covers) else 0.5
        if tree["feature"][node] in known:
            share = goes_left(tree, node, X)
        reach[left], reach[left + 1] = reach[node] * share, reach[node] * (1 - share)
    return total


def brute_force(trees, X, base_score):
    n, d = X.shape
    worth = {
        frozenset(known): base_score + sum(expectation(tree, X, known) for tree in trees)
        for size in range(d + 1)
        for known in combinations(range(d), size)
    }
    values, pairs = np.zeros((n, d + 1)), np.zeros((n, d + 1, d + 1))
    for known, without in worth.items():
        for i in set(range(d)) - known:
            gain = worth[known | {i}] - without
            values[:, i] += gain / (d * comb(d - 1, len(known)))
            for j in set(range(d)) - known - {i}:
                synergy = worth[known | {i, j}] - worth[known | {j}] - gain
                pairs[:, i, j] += synergy / (2 * (d - 1) * comb(d - 2, len(known)))
    values[:, d] = worth[frozenset()]
    pairs[:, range(d + 1), range(d + 1)] = values - pairs.sum(axis=2)
    return values, pairs


@pytest.mark.parametrize("seed", range(8))
def test_random_trees_match_brute_force(seed):
    random = np.random.default_rng(seed)
    trees = [random_tree(random, size, [0, 1, 2, 4, 5, 6]) for size in (0, 1, 5, 40)]
    X = random_rows(random, [1, 7, 70, 131][seed % 4], 7)
    model, (values, pairs) = load(trees, 7), brute_force(trees, X, 0.25)
    for table in (X, sparse.csr_array(X)):
        assert_allclose(model.shap_values(table), values, rtol=0, atol=1e-12)
        assert_allclose(model.shap_interactions(table), pairs, rtol=0, atol=1e-12)


def test_each_output_has_its_own_trees_and_margin():
    random = np.random.default_rng(0)
    trees = [random_tree(random, 12, range(4), output) for output in (2, 0, 2, 0)]
    X, margin = random_rows(random, 90, 4), random.normal(size=(90, 3))
    model, data = load(trees, 4, [1, 2, 3]), rboost.Dataset(X, np.zeros(90), base_margin=margin)
    for output in range(3):
        own = [tree for tree in trees if tree["output"] == output]
        values, pairs = brute_force(own, X, output + 1 + margin[:, output])
        assert_allclose(model.shap_values(data)[:, output], values, rtol=0, atol=1e-12)
        assert_allclose(model.shap_interactions(data)[:, output], pairs, rtol=0, atol=1e-12)


def test_a_very_deep_tree_matches_brute_force():
    random, depth = np.random.default_rng(0), 5000
    tree, node = leaf_tree(), 0
    for level in range(depth):
        values = random.normal(size=2)
        _, node = split(tree, node, level % 3, level / depth, values=values, covers=(1, depth))
    X = np.vstack([random.random((5, 3)), np.ones(3)])
    model, (values, pairs) = load([tree], 3), brute_force([tree], X, 0.25)
    assert_allclose(model.shap_values(X), values, rtol=0, atol=1e-10)
    assert_allclose(model.shap_interactions(X), pairs, rtol=0, atol=1e-10)


def test_a_path_of_many_features_shares_its_leaf_evenly():
    depth, tree, node = 1500, leaf_tree(), 0
    for feature in range(depth):
        values = 0, feature == depth - 1
        _, node = split(tree, node, feature, 0.5, values=values, covers=(1, 999))
    expected = 0.999**depth
    values = load([tree], depth, [0]).shap_values(np.ones((1, depth)))[0]
    assert_allclose(values, [(1 - expected) / depth] * depth + [expected], rtol=1e-9)


def test_a_path_of_many_features_shares_its_interactions_evenly():
    depth, tree, node = 300, leaf_tree(), 0
    for feature in range(depth):
        values = 0, feature == depth - 1
        _, node = split(tree, node, feature, 0.5, values=values, covers=(1, 99))
    pairs = load([tree], depth, [0]).shap_interactions(np.ones((1, depth)))[0, :-1, :-1]
    # Half the integral of (1 - z)² (z + t (1 - z))^(depth - 2), for z = 0.99.
    shared = 0.01 * (1 - 0.99 ** (depth - 1)) / (2 * (depth - 1))
    assert_allclose(pairs[~np.eye(depth, dtype=bool)], shared, rtol=1e-9)


@pytest.mark.parametrize("side", [0, 1])
def test_a_deep_tree_needs_no_deep_stack(side):
    depth, tree, node = 30_000, leaf_tree(), 0
    values = np.random.default_rng(0).normal(size=(depth, 2))
    for level, covers in enumerate([np.roll([depth, 1], side)] * depth):
        cut = (level if side else depth - level) / depth
        node = split(tree, node, level % 20, cut, values=values[level], covers=covers)[side]
    model, X = load([tree], 20), np.linspace(0, 1, 5)[:, None] + np.zeros(20)
    shares = model.shap_values(X)
    assert_allclose(shares.sum(axis=1), model.predict(X), rtol=0, atol=1e-9)
    assert_allclose(model.shap_interactions(X).sum(axis=1), shares, rtol=0, atol=1e-9)


def test_a_fitted_model_adds_up_whatever_the_threads_and_batch():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 8))
    y = (X[:, 0] * X[:, 1] > 0).astype(int) + (X[:, 2] > 0)
    X[random.random(X.shape) < 0.1] = np.nan
    model = rboost.Booster(objective="softmax", n_estimators=10, n_jobs=1).fit(X, y)
    values, pairs = model.shap_values(X), model.shap_interactions(X)
    assert_allclose(values.sum(axis=2), model.predict(X, raw=True), rtol=0, atol=1e-12)
    assert_array_equal(pairs, pairs.swapaxes(2, 3))
    model.n_jobs = 3
    assert_array_equal(model.shap_values(X[5:42]), values[5:42])
    assert_array_equal(model.shap_interactions(X[5:42]), pairs[5:42])
    assert model.shap_values(X[:0]).shape == (0, 3, 9)


def test_an_absurd_result_is_refused():
    model = load([leaf_tree()], 1 << 24)
    with pytest.raises((MemoryError, ValueError), match=r"allocate|too big"):
        model.shap_interactions(sparse.csr_array((100, 1 << 24)))
