"""What a fitted model offers, how it is stored, and that a failed call leaves it as it was."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rboost
from random_problems import assert_same_model, features, labels, regression


@pytest.fixture(params=["squared_error", "logistic", "softmax"])
def fitted(request, rng):
    X = features(rng, 200, ["continuous", "infinite", "adjacent", "few values"])
    y = labels(rng, X, request.param)
    model = rboost.Booster(objective=request.param, n_estimators=4, monotone_constraints={0: 1})
    return model.fit(X, y, eval_set=[(X, y)]), X


def walk(tree, row):
    node = 0
    while tree.left[node] >= 0:
        x = row[tree.feature[node]]
        goes_left = tree.missing_left[node] if np.isnan(x) else x < tree.threshold[node]
        node = tree.left[node] if goes_left else tree.right[node]
    return node


def test_apply_and_predict_follow_the_trees(fitted):
    model, X = fitted
    leaves = np.array([[walk(tree, row) for tree in model.trees_] for row in X])
    assert_array_equal(model.apply(X), leaves)
    raw = np.tile(model.base_score_, (len(X), 1))
    for tree, nodes in zip(model.trees_, leaves.T, strict=True):
        raw[:, tree.output] += tree.value[nodes]
    assert_allclose(model.predict(X, raw=True), raw.squeeze(), atol=1e-13)
    linked = {
        "squared_error": raw,
        "logistic": 1 / (1 + np.exp(-raw)),
        "softmax": np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True),
    }
    assert_allclose(model.predict(X), linked[model.objective].squeeze(), atol=1e-13)


def test_stages_are_the_predictions_of_the_first_rounds(fitted):
    model, X = fitted
    expected = [model.predict(X, n_rounds=n_rounds) for n_rounds in (1, 2, 3, 4)]
    assert_array_equal(list(model.staged_predict(X)), expected)
    with pytest.raises(ValueError, match="n_rounds"):
        model.predict(X, n_rounds=5)


def test_no_rows_give_no_predictions(fitted):
    model, X = fitted
    assert model.predict(X[:0]).shape == model.predict(X)[:0].shape
    assert model.apply(X[:0]).shape == (0, len(model.trees_))


def test_trees_are_read_only(fitted):
    tree = fitted[0].trees_[-1]
    with pytest.raises(ValueError, match="read-only"):
        tree.value[0] = 1
    with pytest.raises(AttributeError):
        tree.value = None


def test_many_threads_predict_at_once(fitted):
    model, X = fitted
    X = np.tile(X, (50, 1))
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(model.predict, [X] * 12)), [model.predict(X)] * 12)


def test_a_stored_model_comes_back_bit_for_bit(fitted, tmp_path):
    model, X = fitted
    path = tmp_path / "model.json"
    model.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)  # Infinity is not JSON.
    for twin in (
        rboost.Booster.load(path),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        assert_same_model(twin, model)
        assert_array_equal(twin.predict(X), model.predict(X))
        assert (twin.history_, twin.objective) == (model.history_, model.objective)
        assert twin.monotone_constraints == {0: 1}


def test_a_dataset_serves_many_fits(rng):
    X, y = regression(rng)
    weights = rng.integers(0, 3, len(y))
    data = rboost.Dataset(X, y, weights)
    for params in [
        {},
        {"max_depth": 2, "subsample": 0.5},
        {"max_bin": 8},
        {"max_bin": 8, "tree_method": "approx"},
        {"tree_method": "exact"},
        {"tree_method": "exact", "categorical_features": [2]},
        {},
    ]:
        reused, fresh = (rboost.Booster(n_estimators=3, **params) for _ in range(2))
        assert_same_model(reused.fit(data), fresh.fit(X, y, weights))


def test_a_second_fit_starts_afresh(rng):
    (X, y), other = regression(rng), regression(rng)
    used, fresh = (rboost.Booster(early_stopping_rounds=2, subsample=0.8) for _ in range(2))
    used.fit(other[0][:, :2], other[1], eval_set={"old": (X[:, :2], y)})
    assert_same_model(used.fit(X, y, eval_set=[other]), fresh.fit(X, y, eval_set=[other]))
    assert (used.history_, used.best_iteration_) == (fresh.history_, fresh.best_iteration_)


def test_an_unfitted_model_says_so():
    with pytest.raises(ValueError, match="not fitted"):
        rboost.Booster().predict([[1.0]])


class OwnError(Exception):
    pass


def fails_late(y, raw):
    if np.ptp(raw) > 0.5:
        raise OwnError("as raised")
    return raw - y, 1.0


def not_finite_late(y, raw):
    return np.where((np.arange(len(y)) == 7) & (np.ptp(raw) > 0.5), np.nan, raw - y), 1.0


FAILURES = [
    ({"objective": fails_late}, OwnError, "^as raised$"),
    ({"objective": not_finite_late}, ValueError, r"round \d+.*row 7"),
    ({"objective": lambda y, raw: (raw[1:], 1.0)}, ValueError, r"\(300,\)"),
    ({"objective": "logistic"}, ValueError, "between 0 and 1|resume"),
    ({"objective": "squared_eror"}, ValueError, "did you mean 'squared_error'"),
    ({"eval_metric": "rmsee"}, ValueError, "did you mean 'rmse'"),
    ({"tree_method": "histo"}, ValueError, "did you mean 'hist'"),
    ({"learning_rate": 0}, ValueError, "learning_rate must be above 0"),
    ({"learning_rate": np.nan}, ValueError, "learning_rate must be finite"),
    ({"learning_rate": "0.1"}, TypeError, "learning_rate must be a number"),
    ({"gamma": 10**400}, ValueError, "gamma must be finite"),
    ({"subsample": 1.5}, ValueError, r"subsample must be in \(0, 1\]"),
    ({"reg_lambda": -1}, ValueError, "reg_lambda must be at least 0"),
    ({"max_bin": 1}, ValueError, "max_bin must be between 2 and 65536"),
    ({"max_bin": 2**40}, ValueError, "max_bin must be between 2 and 65536"),
    ({"max_depth": 0}, ValueError, "max_depth must be at least 1, or None"),
    ({"max_depth": -1}, ValueError, "max_depth must be at least 1, or None"),
    ({"max_depth": 2.5}, TypeError, "max_depth must be an integer"),
    ({"n_estimators": -1}, ValueError, "n_estimators must be at least 0"),
    ({"n_jobs": 0}, ValueError, "n_jobs"),
    ({"n_jobs": 10**30}, ValueError, "n_jobs"),
    ({"early_stopping_rounds": 0}, ValueError, "early_stopping_rounds must be at least 1"),
]


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(("params", "error", "message"), FAILURES)
def test_a_failed_fit_leaves_the_model_as_it_was(params, error, message, resume, rng):
    X, y = regression(rng)
    model = rboost.Booster(n_estimators=1).fit(X, y)
    before = copy.deepcopy(model)
    vars(model).update({"n_estimators": 20} | params)
    with pytest.raises(error, match=message):
        model.fit(X, y, resume=resume)
    assert_same_model(model, before)


def test_a_misspelt_parameter_names_the_nearest():
    with pytest.raises(TypeError, match="did you mean 'max_depth'"):
        rboost.Booster(max_dept=3)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"eta": 1}, "learning_rate"),
        ({"objective": "mse"}, "squared_error"),
        ({"eval_metric": "RMSE"}, "rmse"),
    ],
)
def test_another_librarys_word_is_answered_with_ours(given, meant):
    with pytest.raises((TypeError, ValueError), match=f"did you mean '{meant}'"):
        rboost.Booster(**given).fit([[0]], [0])


def test_a_negative_verbose_is_silent_and_text_is_refused(capsys):
    rboost.Booster(verbose=-1).fit([[0]], [0])
    assert capsys.readouterr().err == ""
    with pytest.raises(TypeError, match="verbose must be"):
        rboost.Booster(verbose="no").fit([[0]], [0])


def test_a_wrong_parameter_cannot_spoil_a_saved_file(tmp_path):
    model = rboost.Booster().fit([[0]], [7])
    model.save(tmp_path / "model.json")
    model.monotone_constraints = [1]
    with pytest.raises(TypeError, match="monotone_constraints"):
        model.save(tmp_path / "model.json")
    assert rboost.Booster.load(tmp_path / "model.json").predict([[0]]) == 7


def test_a_table_too_large_for_two_copies_of_its_bins_routes_rows_rightly(rng):
    """Past 64 MB of bins, splits read the rows' own bytes. The leaves must hold the rows' means."""
    X = rng.integers(0, 200, (2_200_000, 32), dtype=np.uint8)
    y = X[:, :16].sum(axis=1, dtype=float)
    model = rboost.Booster(n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=7)
    tree = model.fit(X, y, eval_set=[(X, y)]).trees_[0]
    assert len(set(tree.feature)) > 10
    leaves = model.apply(X)[:, 0]
    counts = np.bincount(leaves)
    np.testing.assert_allclose(tree.cover[tree.left < 0], counts[counts > 0])
    means = np.bincount(leaves, y)[leaves] / counts[leaves]
    assert model.history_["valid_0"]["rmse"][0] == pytest.approx(np.std(y - means), rel=1e-9)
