"""Cross-validation, against separate fits on each fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit

from rboost import Booster, Dataset, Objective, RBoostClassifier, cv

N = 240
draw = np.random.default_rng(0)
X = draw.normal(size=(N, 3))
y = X[:, 0] + draw.normal(size=N)
FRAME = pd.DataFrame(
    {
        "x": X[:, 0],
        "text": [f"level {code}" for code in draw.zipf(1.5, N)],
        "declared": pd.Categorical(draw.zipf(1.5, N)),
    }
)


def scaled_error(y_true, raw, scale):
    return scale * (raw - y_true) ** 2


@pytest.mark.parametrize("features", [X, sparse.csr_array(X.clip(0)), FRAME], ids=type)
@pytest.mark.parametrize("objective", ["squared_error", Objective(loss=scaled_error)], ids=type)
def test_each_fold_equals_a_fit_on_its_rows_alone(features, objective, rng):
    weights, margin, scale = rng.uniform(0.5, 2, (3, N))

    def part(rows):
        extra = None if objective == "squared_error" else {"scale": scale[rows]}
        some = features.iloc[rows] if features is FRAME else features[rows]
        return Dataset(some, y[rows], weights[rows], base_margin=margin[rows], extra=extra)

    model = Booster(objective=objective, n_estimators=4, max_bin=16, n_jobs=2)
    result = cv(model, part(np.arange(N)), folds=3, return_train_score=True)
    curves = []
    for train, held in result.folds:
        model.fit(part(train), eval_set=[part(train), part(held)])
        assert_array_equal(result.oof_predictions[held], model.predict(part(held)))
        curves.append([[*metrics.values()][-1] for metrics in model.history_.values()])
    assert_allclose([*result.train_mean.values(), *result.mean.values()], np.mean(curves, axis=0))
    assert_allclose([*result.train_std.values(), *result.std.values()], np.std(curves, axis=0))


def test_folds_stop_together_at_the_best_mean():
    result = cv({"early_stopping_rounds": 4, "learning_rate": 0.3}, X, y)
    assert result.best_iteration == result.mean["rmse"].argmin() == len(result.mean["rmse"]) - 5
    assert result.scores == {"rmse": result.mean["rmse"].min()}
    for model, (_, held) in zip(result.models, result.folds, strict=True):
        assert model.n_rounds_ == result.n_rounds == result.best_iteration + 1
        assert_array_equal(result.oof_predictions[held], model.predict(X[held]))


def test_classes_are_stratified_even_with_one_row():
    labels = np.repeat([0, 1, 2], [219, 20, 1])
    result = cv({"objective": "softmax", "n_estimators": 2}, X, labels)
    assert [np.sum(labels[held] == 1) for _, held in result.folds] == [4] * 5
    assert_allclose(result.oof_predictions.sum(axis=1), 1)


def test_queries_stay_whole(rng):
    qid = rng.choice(list("abcdefghij"), N)
    result = cv({"objective": "lambdarank", "n_estimators": 2}, X, y > 0, qid=qid)
    for model, (train, held) in zip(result.models, result.folds, strict=True):
        assert not set(qid[train]) & set(qid[held])
        alone = Booster(objective="lambdarank", n_estimators=2)
        alone.fit(X[train], y[train] > 0, qid=qid[train])
        assert_array_equal(model.predict(X), alone.predict(X))


@pytest.mark.parametrize(
    "ids", [[-1e300, -0.5, 0.0, 1e-300, 2.5, np.inf], np.arange(-3, 3, dtype="f2"), list("abcdef")]
)
def test_groups_of_any_type_are_dealt_as_their_ranks(ids, rng):
    ranks = rng.integers(0, 6, len(X))
    found, expected = (
        cv({"n_estimators": 0}, X, X[:, 0], folds=3, groups=groups).folds
        for groups in (np.array(ids)[ranks], ranks)
    )
    np.testing.assert_equal(found, expected)


def test_rows_held_out_never_or_twice():
    in_time = cv({"n_estimators": 2}, X, y, folds=TimeSeriesSplit(3))
    assert_array_equal(np.isnan(in_time.oof_predictions), np.arange(N) < 60)
    twice = cv({"n_estimators": 2}, X, y, folds=RepeatedKFold(n_splits=2, n_repeats=2))
    pairs = zip(twice.models, twice.folds, strict=True)
    first = [model.predict(X[:1])[0] for model, (_, held) in pairs if 0 in held]
    assert twice.oof_predictions[0] == pytest.approx(np.mean(first))


def test_a_classifier_weighs_classes_by_each_training_part():
    labels = np.where(y > 1, "high", "low")
    classifier = RBoostClassifier(n_estimators=3, class_weight="balanced")
    result = cv(classifier, X, labels, stratified=False)
    assert not hasattr(classifier, "classes_")
    train = result.folds[0][0]
    classifier.fit(X[train], labels[train])
    assert_array_equal(result.models[0].predict_proba(X), classifier.predict_proba(X))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"folds": 1}, "between 2 and"),
        ({"folds": []}, "empty"),
        ({"folds": [([0, 1], [1, 2])]}, "held-out row 1"),
        ({"folds": [([0, 1], [N])]}, "outside"),
        ({"groups": np.zeros(N)}, "number of groups, 1"),
        ({"nfold": 3}, "did you mean 'folds'"),
    ],
)
def test_bad_folds_are_refused(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cv({}, X, y, **keywords)


def test_long_integer_levels_stay_apart():
    codes = pd.DataFrame({"id": pd.array([2**60 + 1, 2**60 + 2, None] * 80, dtype="Int64")})
    model = Booster(categorical_features=["id"], n_estimators=1, learning_rate=1, reg_lambda=0)
    assert_allclose(cv(model, codes, [1, 2, 5] * 80).oof_predictions, [1, 2, 5] * 80)


def test_errors_give_the_callers_row_or_else_the_fold():
    with pytest.raises(ValueError, match="row 200 of y has -1"):
        cv(Booster(objective="poisson"), X, np.where(np.arange(N) == 200, -1, 1))
    with pytest.raises(ValueError, match="in fold 0: sample_weight is zero"):
        cv(Booster(), X, y, np.arange(N) == 0)


def test_folds_that_part_a_query_get_a_warning():
    folds = [(np.arange(105), np.arange(105, N))]
    with pytest.warns(UserWarning, match="fold 0 trains on rows of its held-out queries"):
        cv(
            Booster(objective="pairwise", n_estimators=1),
            X,
            y > 0,
            qid=np.arange(N) // 10,
            folds=folds,
        )


def test_an_objective_that_runs_out_of_an_iterator_is_not_taken_for_the_last_fold():
    hessians = iter(np.ones(100))
    with pytest.raises(StopIteration):
        cv(Booster(objective=lambda y_true, raw: (raw - y_true, next(hessians))), X, y)


def test_a_wish_to_stratify_groups_is_not_ignored():
    with pytest.raises(ValueError, match="StratifiedGroupKFold"):
        cv(Booster(), X, y > 0, groups=np.arange(N) // 10, stratified=True)
