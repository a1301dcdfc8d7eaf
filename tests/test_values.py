"""Values that break boosting libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rboost
from random_problems import labels, regression

LARGEST, TINY = np.finfo(float).max, np.finfo(float).smallest_subnormal


def stump(x, y, tree_method, weights=None):
    model = rboost.Booster(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0)
    model.tree_method = tree_method
    return model.fit(np.asarray(x)[:, None], y, weights)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32, np.uint32, np.uint64, object])
def test_large_close_values_are_told_apart(dtype, tree_method):
    x, y = (1_700_000_000 + np.arange(100)).astype(dtype), np.arange(100) >= 50
    assert_allclose(stump(x, y, tree_method).predict(x[:, None]), y, atol=1e-12)


@pytest.mark.parametrize(
    "pair",
    [
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(-1.0, -2), -1.0),
        np.array([1, np.nextafter(np.float32(1), np.float32(2))], np.float32),
        (0.0, TINY),
        (-TINY, -0.0),
        (np.nextafter(LARGEST, 0), LARGEST),
        (LARGEST, np.inf),
        (-np.inf, -LARGEST),
        (-np.inf, np.inf),
        (-np.inf, np.nan),
        (np.inf, np.nan),
    ],
    ids=str,
)
def test_any_two_values_are_separated(pair, tree_method):
    x, y = np.tile(pair, 3), np.tile([0, 1], 3)
    assert_allclose(stump(x, y, tree_method).predict(x[:, None]), y, atol=1e-12)


def test_an_offset_in_the_labels_only_shifts_the_predictions(tree_method, rng):
    X, y = regression(rng)
    y = (1e12 + y) - 1e12  # Only as fine as the shifted labels can be.
    plain, shifted = (
        rboost.Booster(n_estimators=10, max_depth=3, tree_method=tree_method).fit(X, y + offset)
        for offset in (0, 1e12)
    )
    assert_allclose(shifted.predict(X) - 1e12, plain.predict(X), atol=1e-3)


def test_new_values_go_with_the_present_rows(tree_method):
    model = stump([1, np.nan] * 5, [3, 7] * 5, tree_method)
    assert_allclose(model.predict([[1e300], [-np.inf], [np.inf], [np.nan]]), [3, 3, 3, 7])


@pytest.mark.parametrize("sign", [1, -1])
def test_an_unseen_nan_goes_with_the_heavier_side(sign, tree_method):
    x, y = sign * np.arange(100.0), np.arange(100) >= 90
    assert stump(x, y, tree_method).predict([[np.nan]]) == pytest.approx(0)
    assert stump(x, y, tree_method, 1 + 99 * y).predict([[np.nan]]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        *(
            (n, bad)
            for n in ("y", "sample_weight", "base_margin")
            for bad in (np.nan, np.inf, None)
        ),
        ("y", -np.inf),
        ("sample_weight", -1),
    ],
)
def test_a_bad_per_row_value_is_refused_by_row(name, bad, rng):
    X, y = regression(rng, 20)
    given = {"y": list(y), name: [1.0] * 20}
    given[name][13] = bad
    with pytest.raises(ValueError, match=rf"(?=.*\b{name}\b).*row 13"):
        rboost.Booster().fit(X, **given)


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        (np.ones((3, 2)), [1, 2, 3], [0, 0, 0], "sample_weight"),
        (np.ones((0, 2)), [], None, "0 rows"),
        (np.ones((3, 0)), [1, 2, 3], None, "0 feature"),
        (np.ones((3, 2)), [1, 2], None, "3 rows but y has 2"),
        (np.ones((3, 2)), [1, 2, 3], [1, 1], "3 rows but sample_weight has 2"),
        (np.ones(3), [1, 2, 3], None, "2-dimensional"),
        (np.ones((3, 2, 2)), [1, 2, 3], None, "2-dimensional"),
        ([[1, 2], [3]], [1, 2], None, "rectangular"),
        (np.ones((2, 1), complex), [1, 2], None, "Complex"),
        (np.ones((2, 1)), ["1", "2"], None, "y must hold numbers"),
        (np.ones((2, 1)), None, None, "y is None"),
    ],
)
def test_unusable_data_is_refused(X, y, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rboost.Booster().fit(X, y, weights)


@pytest.mark.parametrize(
    ("objective", "y"),
    [
        ("logistic", [-1, 1]),
        ("logistic", [1, 2]),
        ("poisson", [1, -1]),
        ("softmax", [0, 1.5]),
        ("softmax", [0, -1]),
    ],
)
def test_labels_outside_the_objectives_range_are_refused(objective, y):
    with pytest.raises(ValueError, match=r"label.*row \d"):
        rboost.Booster(objective=objective).fit([[0], [1]], y)


@pytest.mark.parametrize("categorical", [None, [2]])
@pytest.mark.parametrize("objective", ["squared_error", "logistic", "softmax"])
@pytest.mark.parametrize("most", [1, 3], ids=["dropped", "repeated"])
def test_whole_weights_count_rows(most, objective, categorical, tree_method, rng):
    X, _ = regression(rng, 700)
    y, counts = labels(rng, X, objective), rng.integers(0, most + 1, len(X))
    params = {"objective": objective, "tree_method": tree_method, "n_estimators": 4, "max_bin": 64}
    weighted, repeated = (rboost.Booster(categorical_features=categorical, **params) for _ in "ab")
    weighted.fit(X, y, counts)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    for ours, theirs in zip(weighted.trees_, repeated.trees_, strict=True):
        assert_array_equal(ours.threshold, theirs.threshold)
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-10)


def test_weights_too_light_for_any_split_get_a_warning(rng):
    X, y = regression(rng)
    with pytest.warns(UserWarning, match="min_child_weight"):
        rboost.Booster(n_estimators=3).fit(X, y, np.full(len(y), 1e-9))


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("with_margin", [False, True])
def test_one_class_gives_finite_scores_near_it(label, with_margin, rng):
    X, _ = regression(rng, 50)
    margin = rng.normal(size=50) if with_margin else None
    model = rboost.Booster(objective="logistic").fit(X, np.full(50, label), base_margin=margin)
    assert np.isfinite(model.predict(X, raw=True)).all()
    assert_allclose(model.predict(X), label, atol=1e-6)


def test_poisson_reaches_a_rare_segment_of_large_counts(tree_method, rng):
    rare = np.arange(2000) < 10
    X, y = np.c_[rare, rng.integers(0, 3, 2000)], rng.poisson(np.where(rare, 200, 0.1))
    predicted = rboost.Booster(objective="poisson", tree_method=tree_method).fit(X, y).predict(X)
    assert_allclose(predicted[rare].mean(), 200, rtol=0.1)
    assert_allclose(predicted[~rare].mean(), 0.1, atol=0.03)


@pytest.mark.parametrize("X", [[[1.0, 2.0]], [[5.0, np.nan]] * 4, [[np.nan]] * 4], ids=str)
def test_data_with_nothing_to_split_predicts_the_mean(X, tree_method):
    y = np.arange(len(X)) + 2.0
    assert_allclose(rboost.Booster(tree_method=tree_method).fit(X, y).predict(X), y.mean())


@pytest.mark.parametrize("hessian", [0.0, -1.0])
def test_hessians_of_no_use_still_descend(hessian, rng):
    X, y = regression(rng)
    model = rboost.Booster(objective=lambda y, raw: (raw - y, hessian), n_estimators=30).fit(X, y)
    errors = [np.mean((stage - y) ** 2) for stage in model.staged_predict(X)]
    assert np.all(np.diff(errors) < 0)
    assert errors[-1] < y.var() / 2
