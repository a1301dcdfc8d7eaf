"""The three ways to stop, the history, and going on from where a fit stopped."""

import pickle

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import rboost
from random_problems import assert_same_model, labels, regression

OVERFITS = {"n_estimators": 200, "learning_rate": 0.5, "early_stopping_rounds": 5}


@pytest.fixture
def sets(rng):
    X, y = regression(rng, 400)
    return (X[:250], y[:250]), (X[250:], y[250:])


def staged_errors(model, X, y):
    return [np.sqrt(np.mean((stage - y) ** 2)) for stage in model.staged_predict(X)]


def test_history_has_each_sets_error_after_each_round(sets):
    train, valid = sets
    model = rboost.Booster(n_estimators=7).fit(*train, eval_set={"seen": train, "new": valid})
    assert (model.n_rounds_, model.best_iteration_) == (7, None)
    assert_allclose(model.history_["seen"]["rmse"], staged_errors(model, *train))
    assert_allclose(model.history_["new"]["rmse"], staged_errors(model, *valid))


def test_history_uses_a_sets_weights_and_margin(sets, rng):
    (X, y), _ = sets
    weights, margin = rng.random(len(y)), rng.normal(size=len(y))
    valid = rboost.Dataset(X, y, weights, base_margin=margin)
    model = rboost.Booster(n_estimators=3).fit(X, y, eval_set=[valid])
    squares = (model.predict(X) + margin - y) ** 2
    assert_allclose(model.history_["valid_0"]["rmse"][-1] ** 2, np.average(squares, None, weights))


def test_early_stopping_keeps_the_best_round_of_the_last_set(sets):
    train, valid = sets
    model = rboost.Booster(**OVERFITS).fit(*train, eval_set=[train, valid])
    errors = model.history_["valid_1"]["rmse"]
    best = int(np.argmin(errors))
    assert (model.best_iteration_, model.n_rounds_, len(errors)) == (best, best + 1, best + 6)
    plain = rboost.Booster(n_estimators=best + 1, learning_rate=0.5).fit(*train)
    assert_same_model(model, plain)


def test_every_route_uses_the_best_round(sets, tmp_path):
    train, (X, y) = sets
    model = rboost.Booster(**OVERFITS).fit(*train, eval_set=[(X, y)])
    model.save(tmp_path / "model.json")
    for predicted in [
        model.predict(X),
        model.shap_values(X).sum(axis=1),
        rboost.Booster.load(tmp_path / "model.json").predict(X),
        pickle.loads(pickle.dumps(model)).predict(X),
    ]:
        assert_allclose(
            np.mean((predicted - y) ** 2) ** 0.5, min(model.history_["valid_0"]["rmse"])
        )


def test_an_export_has_the_best_round(sets, tmp_path):
    train, (X, y) = sets
    model = rboost.Booster(**OVERFITS).fit(*train, eval_set=[(X, y)])
    model.to_xgboost(tmp_path / "model.json")
    exported = xgboost.Booster(model_file=tmp_path / "model.json")
    assert exported.num_boosted_rounds() == model.best_iteration_ + 1


def agreement(y, predicted):
    return -np.mean((y - predicted) ** 2)


@pytest.mark.parametrize("metric", ["auc", rboost.Metric(agreement, greater_is_better=True)])
def test_early_stopping_finds_the_maximum_of_the_last_metric(metric, sets):
    train, valid = ((X, y > 0) for X, y in sets)
    model = rboost.Booster(objective="logistic", eval_metric=["logloss", metric], **OVERFITS)
    *_, values = model.fit(*train, eval_set=[valid]).history_["valid_0"].values()
    assert 0 < model.best_iteration_ == np.argmax(values) == len(values) - 6


def test_early_stopping_needs_an_evaluation_set(sets):
    with pytest.raises(ValueError, match="early_stopping_rounds"):
        rboost.Booster(early_stopping_rounds=3).fit(*sets[0])


@pytest.mark.parametrize("watched", [0, 1])
def test_target_loss_stops_at_the_first_round_to_reach_it(watched, sets):
    errors = staged_errors(rboost.Booster(n_estimators=9).fit(*sets[0]), *sets[watched])
    model = rboost.Booster(target_loss=(errors[5] + errors[6]) / 2)
    assert model.fit(*sets[0], eval_set=[sets[1]] if watched else None).n_rounds_ == 7


def test_a_target_out_of_reach_leaves_the_round_count(sets):
    assert rboost.Booster(n_estimators=4, target_loss=0).fit(*sets[0]).n_rounds_ == 4


def pseudo_huber(y, raw):
    root = np.sqrt(1 + (raw - y) ** 2)
    return (raw - y) / root, root**-3


@pytest.mark.parametrize("objective", ["squared_error", "logistic", "softmax", pseudo_huber])
def test_resuming_equals_an_unbroken_run(objective, tree_method, rng):
    X, _ = regression(rng)
    y = labels(rng, X, objective)
    margin = rng.normal(size=(len(y), 3) if objective == "softmax" else len(y))
    data = rboost.Dataset(X, y, rng.integers(0, 3, len(y)), base_margin=margin)
    params = {"objective": objective, "tree_method": tree_method, "max_bin": 32}
    params |= {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.8}
    eval_set = [data] if isinstance(objective, str) else None
    unbroken = rboost.Booster(n_estimators=7, **params).fit(data, eval_set=eval_set)

    model = pickle.loads(pickle.dumps(rboost.Booster(n_estimators=3, **params).fit(data)))
    model.n_estimators, model.objective = 7, objective
    assert_same_model(model.fit(data, eval_set=eval_set, resume=True), unbroken)
    assert model.history_ == unbroken.history_


def test_resuming_after_early_stopping_goes_on_from_the_best_round(sets):
    train, valid = sets
    model = rboost.Booster(**OVERFITS).fit(*train, eval_set=[valid])
    model.n_estimators, model.early_stopping_rounds = model.n_rounds_ + 2, None
    unbroken = rboost.Booster(n_estimators=model.n_estimators, learning_rate=0.5).fit(*train)
    assert_same_model(model.fit(*train, resume=True), unbroken)


def test_resuming_on_new_data_keeps_the_old_rounds(sets):
    first, (X, y) = sets
    model = rboost.Booster(n_estimators=3).fit(*first)
    before = model.predict(X)
    model.n_estimators = 5
    model.fit(X, y, resume=True)
    assert_array_equal(model.predict(X, n_rounds=3), before)
    rest = rboost.Booster(n_estimators=2, base_score=0).fit(X, y, base_margin=before)
    assert_allclose(model.predict(X), before + rest.predict(X), atol=1e-12)


def test_early_stopping_finds_the_best_ndcg(sets):
    train, valid = (rboost.Dataset(X, y > 0, qid=np.arange(len(y)) // 10) for X, y in sets)
    model = rboost.Booster(objective="lambdarank", **OVERFITS).fit(train, eval_set=[valid])
    (values,) = model.history_["valid_0"].values()
    assert model.best_iteration_ == np.argmax(values) == len(values) - 6
    assert min(values) < max(values)


def test_a_resumed_fit_with_no_round_to_add_warns():
    model = rboost.Booster(n_estimators=2).fit([[0], [1]], [0, 1])
    before = model.predict([[1]])
    with pytest.warns(UserWarning, match="adds no round"):
        model.fit([[0], [1]], [5, 9], resume=True)
    assert model.predict([[1]]) == before
