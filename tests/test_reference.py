"""The engine's trees are those of the plain NumPy implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rboost
import reference
from random_problems import COLUMNS, features, labels


def assert_matches_reference(X, y, params, container=np.asarray, **per_row):
    model = rboost.Booster(**params).fit(container(X), y, **per_row)
    start, roots, raw = reference.boost(reference.Settings(**params), X, y, **per_row)
    assert_allclose(model.base_score_, start.squeeze(), atol=1e-9)
    for index, (tree, root) in enumerate(zip(model.trees_, roots, strict=True)):
        of_nodes, of_splits, categories = reference.as_arrays(root, model.learning_rate)
        assert tree.categories == categories, f"categories in tree {index}"
        for fields, nodes in [(of_splits, tree.left >= 0), (of_nodes, slice(None))]:
            for name, expected in fields.items():
                actual, where = getattr(tree, name)[nodes], f"{name} in tree {index}"
                if name in ("gain", "cover", "value"):
                    assert_allclose(actual, expected, rtol=1e-7, atol=1e-9, err_msg=where)
                else:
                    assert_array_equal(actual, expected, err_msg=where)
    predicted = model.predict(container(X), raw=True, base_margin=per_row.get("base_margin"))
    assert_allclose(predicted, raw.squeeze(), atol=1e-8)
    return model


def quadratic_and_softplus(y, raw):
    p = 1 / (1 + np.exp(-raw))
    return raw - y + p, 1 + p * (1 - p)


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    n_rows, n_columns = pick(25, 80, 200, 700), pick(2, 4, 7)
    X = features(rng, n_rows, rng.choice(list(COLUMNS), n_columns))
    if pick(True, False):  # A mirror image ties with its original at every threshold.
        X[:, -1] = pick(1, -1) * X[:, 0]
    objective = ["squared_error", "logistic", "softmax", quadratic_and_softplus][seed % 4]
    params = {
        "objective": objective,
        "n_estimators": 2 if objective == "softmax" else 3,
        "learning_rate": pick(0.1, 0.3, 0.5),
        "max_depth": pick(1, 3, 4),
        "max_bin": pick(2, 5, 16, 256, 256, 1000),
        "reg_lambda": pick(0, 1, 1, 7.5),
        "reg_alpha": pick(0, 0, 0.37),
        "gamma": pick(0, 0, 0.21, 1.3),
        "min_child_weight": pick(0, 1, 1, 4),
        "max_delta_step": pick(None, None, 0.4),
        "pruning": pick("post", "pre"),
        "grow_policy": pick("depthwise", "lossguide"),
        "max_leaves": pick(None, None, 3, 7),
        "monotone_constraints": pick({}, {}, {0: 1, 1: -1}),
        "interaction_constraints": pick(None, None, [[0, 1], range(1, n_columns - 1)]),
    }
    if params["max_leaves"]:
        params["max_depth"] = pick(None, 3)
    weights = pick(None, rng.integers(0, 4, n_rows).astype(float), rng.lognormal(size=n_rows))
    margin = pick(None, rng.normal(size=(n_rows, 3) if objective == "softmax" else n_rows) / 2)
    case = (X, labels(rng, X, objective), params, pick(np.asarray, sparse.csr_array))
    return case, {"sample_weight": weights, "base_margin": margin}


@pytest.mark.parametrize("seed", range(64))
def test_random_problems(seed, tree_method):
    (X, y, params, container), per_row = random_case(seed)
    assert_matches_reference(X, y, params | {"tree_method": tree_method}, container, **per_row)


def categorical_case(seed):
    (X, y, params, container), per_row = random_case(seed)
    rng = np.random.default_rng([seed, 1])
    levels = [rng.zipf(1.2, len(X)) % count for count in (rng.choice([2, 6, 9]), 30, 400)]
    levels = np.where(rng.random((len(X), 3)) < rng.choice([0, 0.1], 3), np.nan, np.c_[*levels])
    effects = np.cos(np.nan_to_num(levels, nan=1) ** 2)
    y = labels(rng, np.c_[X[:, 0], effects], params["objective"])
    params["categorical_features"] = range(X.shape[1], X.shape[1] + 3)
    return (np.c_[X, levels], y, params, container), per_row


@pytest.mark.parametrize("seed", range(32))
def test_random_problems_with_categories(seed, tree_method):
    (X, y, params, container), per_row = categorical_case(seed)
    assert_matches_reference(X, y, params | {"tree_method": tree_method}, container, **per_row)


@pytest.mark.parametrize("n_levels", [40, 300, 5000])
def test_categories_with_many_rows(n_levels, tree_method, rng):
    X = np.c_[rng.integers(0, n_levels, 20_000), rng.normal(size=20_000).round(1)]
    y = 3 * rng.normal(size=n_levels)[X[:, 0].astype(int)] + X[:, 1] + rng.normal(size=20_000)
    params = {"n_estimators": 2, "max_depth": 3, "tree_method": tree_method}
    model = assert_matches_reference(X, y, params | {"categorical_features": [0]})
    assert model.trees_[0].categories


def test_few_levels_get_the_best_of_all_divisions(rng):
    x, y = rng.integers(0, 8, 100), rng.normal(size=100)
    sides = [(subset >> x) & 1 == 1 for subset in range(1, 2**7)]
    squares = [side.sum() * y[side].var() + (~side).sum() * y[~side].var() for side in sides]
    model = rboost.Booster(n_estimators=1, reg_lambda=0, categorical_features=[0])
    gain = model.fit(x[:, None], y).trees_[0].gain[0]
    assert gain == pytest.approx((100 * y.var() - min(squares)) / 2)


SHAPES = {
    "bundled bytes": (5000, ["few values"] * 9 + ["rare counts"] * 2, {}),
    "several byte groups": (400, ["rounded"] * 70, {}),
    "sparse slots": (1500, ["rare counts"] * 150 + ["rounded"], {}),
    "thin sparse columns": (300, ["mostly zero"] * 40, {}),
    "wide bins": (6000, ["continuous", "many ties", "rare counts"], {"max_bin": 500}),
    "wide thin bins": (1500, ["continuous", "many ties", "mostly zero"], {"max_bin": 65_536}),
    "many rows": (40_000, ["continuous", "many ties", "few values", "mostly zero"], {}),
}


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_layout(shape, container, tree_method, rng):
    n_rows, kinds, params = SHAPES[shape]
    X = features(rng, n_rows, kinds)
    params = params | {"objective": "logistic", "tree_method": tree_method}
    params |= {"n_estimators": 2, "max_depth": 3, "learning_rate": 0.5}
    weights = rng.integers(0, 3, n_rows).astype(float) if container is np.asarray else None
    y = labels(rng, X, "logistic")
    model = assert_matches_reference(X, y, params, container, sample_weight=weights)
    assert len(model.trees_[1].left) > 7


def test_unlimited_depth_and_two_label_columns(tree_method, rng):
    X = features(rng, 150, ["continuous", "rounded", "infinite"])
    y = np.column_stack([labels(rng, X, "squared_error") for _ in range(2)])
    params = {"n_estimators": 1, "max_depth": None, "reg_lambda": 0, "tree_method": tree_method}
    assert_matches_reference(X, y, params)


def test_a_stump_worked_by_hand(tree_method):
    # F₀ = 4, so g = 3, 2, −1, −4. The cut at 2.5 has G = 5 and −5, with H + λ = 3 on each side.
    X, y = np.array([[1.0], [2], [3], [4]]), np.array([1.0, 2, 5, 8])
    params = {"n_estimators": 1, "max_depth": 1, "learning_rate": 0.3, "tree_method": tree_method}
    tree = assert_matches_reference(X, y, params).trees_[0]
    assert tree.threshold[0] == 2.5
    assert tree.gain[0] == pytest.approx(25 / 3)
    assert_allclose(tree.value[1:], [-0.5, 0.5])


@pytest.mark.parametrize(("pruning", "n_nodes"), [("post", 7), ("pre", 1)])
def test_only_post_pruning_keeps_a_weak_split_above_strong_ones(pruning, n_nodes, tree_method):
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]] * 10)
    y = 10 * (X[:, 0] != X[:, 1]) + 0.1 * X[:, 0]
    params = {"n_estimators": 1, "gamma": 1, "pruning": pruning, "tree_method": tree_method}
    assert len(assert_matches_reference(X, y, params).trees_[0].left) == n_nodes


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1e9, 1e100])
def test_the_scale_of_the_labels_changes_no_split(scale, tree_method, rng):
    X = features(rng, 200, ["few values", "rounded", "continuous"])
    y = np.where(X[:, 0] > 0, 0.1, 0.7) + (X[:, 1] > 0) / 3  # Pure leaves leave only rounding.
    params = {"n_estimators": 2, "reg_lambda": 0, "tree_method": tree_method}
    plain = assert_matches_reference(X, y, params)
    scaled = rboost.Booster(**params).fit(X, scale * y)
    for ours, theirs in zip(scaled.trees_, plain.trees_, strict=True):
        assert_array_equal(ours.threshold, theirs.threshold)
        assert_allclose(ours.value / scale, theirs.value, atol=1e-12)
