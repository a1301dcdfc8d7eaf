"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from rboost import Booster, Dataset, Objective, RBoostClassifier, RBoostRanker, RBoostRegressor
from rboost.callbacks import Checkpoint
from rboost.objectives import LambdaRank

X = np.random.default_rng(0).normal(size=(300, 3))
y = X[:, 0] + np.random.default_rng(1).normal(size=300) / 2
GRADES = np.digitize(y, [-0.5, 1])
NAMES = np.array(["a", "b", "c"])[GRADES]


@pytest.mark.filterwarnings("ignore:no split was made")
@parametrize_with_checks([RBoostRegressor(), RBoostClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def log_loss_derivatives(y_true, raw):
    if raw.ndim == 1:
        return expit(raw) - y_true, expit(raw) * expit(-raw)
    p = softmax(raw, axis=1)
    return p - np.eye(3)[y_true.astype(int)], 1.5 * p * (1 - p)


@pytest.mark.parametrize("labels", [NAMES, 1 + (y > 0)], ids=["three", "two"])
def test_a_custom_objective_classifies_as_the_builtin_does(labels):
    builtin = RBoostClassifier(n_estimators=3, max_depth=2).fit(X, labels)
    custom = RBoostClassifier(n_estimators=3, max_depth=2, objective=log_loss_derivatives)
    custom = pickle.loads(pickle.dumps(custom.set_params(n_estimators=2).fit(X, labels)))
    custom.set_params(n_estimators=3).fit(X, labels, resume=True)
    assert_allclose(custom.predict_proba(X), builtin.predict_proba(X), atol=1e-5)
    assert_array_equal(custom.classes_, np.unique(labels))


def test_a_loss_alone_gets_the_logit_link():
    loss = Objective(loss=lambda y_true, raw: np.logaddexp(0, raw) - y_true * raw)
    model = RBoostClassifier(objective=loss, n_estimators=5).fit(X, y > 0)
    assert_allclose(model.predict_proba(X)[:, 1], expit(model.decision_function(X)))
    assert model.score(X, y > 0) > 0.85


def test_evaluation_sets_share_the_training_classes():
    some = GRADES > 0
    model = RBoostClassifier(n_estimators=3).fit(X, NAMES, eval_set=[(X[some], NAMES[some])])
    plain = Booster(objective="softmax", n_estimators=3)
    assert model.history_ == plain.fit(X, GRADES, eval_set=[(X[some], GRADES[some])]).history_
    with pytest.raises(ValueError, match=r"'valid_0'.*\['a'\]"):
        model.fit(X[some], NAMES[some], eval_set=[(X, NAMES)])
    assert_array_equal(model.classes_, ["a", "b", "c"])
    assert_array_equal(model.fit(Dataset(X, GRADES + 1)).predict_proba(X), plain.predict(X))


@pytest.mark.parametrize(
    ("labels", "class_weight"),
    [(NAMES, "balanced"), (NAMES, {"a": 3}), (1 * (X[:, :2] > 0.5), [{0: 1, 1: 2}, {0: 3, 1: 1}])],
)
def test_class_weights_are_sample_weights(labels, class_weight):
    model = RBoostClassifier(n_estimators=3, class_weight=class_weight).fit(X, labels)
    weights = compute_sample_weight(class_weight, labels)
    expected = RBoostClassifier(n_estimators=3).fit(X, labels, weights)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_validation_fraction_stops_a_pipeline_early():
    model = RBoostRegressor(n_estimators=500, early_stopping_rounds=5, validation_fraction=0.2)
    make_pipeline(StandardScaler(), model).fit(X, y)
    assert model.booster_.trees_[0].cover[0] == pytest.approx(240)
    assert model.best_iteration_ == np.argmin(model.history_["validation"]["rmse"]) < 100


@pytest.mark.parametrize("row", range(290, 296))
@pytest.mark.parametrize(("name", "bad"), [("y", -1), ("base_margin", np.inf)])
def test_validation_fraction_keeps_the_callers_row_numbers_in_errors(name, bad, row):
    given = {"y": GRADES, name: np.where(np.arange(len(X)) == row, bad, 1)}
    with pytest.raises(ValueError, match=f"row {row} "):
        RBoostRegressor(objective="poisson", validation_fraction=0.5).fit(X, **given)


def test_a_parallel_search_routes_queries_to_the_ranker():
    qid = np.arange(300) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = RBoostRanker(n_estimators=5).set_fit_request(qid=True).set_score_request(qid=True)
        search = GridSearchCV(ranker, {"max_depth": [1, 2]}, cv=GroupKFold(2), n_jobs=2)
        best = search.fit(X, GRADES, qid=qid, groups=qid).best_estimator_
    assert search.best_score_ > 0.85
    best.set_params(n_estimators=40, max_depth=6).fit(X, GRADES, qid=qid)
    expected = ndcg_score((2**GRADES - 1).reshape(30, 10), best.predict(X).reshape(30, 10))
    assert best.score(X, GRADES, qid=qid) == pytest.approx(expected)


def test_calibration_and_partial_dependence():
    model = RBoostClassifier(n_estimators=10, monotone_constraints={0: 1})
    assert CalibratedClassifierCV(model, cv=2).fit(X, y > 0).score(X, y > 0) > 0.8
    (curve,) = partial_dependence(model.fit(X, y > 0), X, [0], grid_resolution=8)["average"]
    assert (np.diff(curve) >= 0).all()
    assert curve[-1] - curve[0] > 0.4


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (RBoostRegressor(validation_fraction=0.2), y),
        (RBoostClassifier(class_weight={"a": 2}), NAMES),
        (RBoostClassifier(class_weight={1: 2}), GRADES + 1),
        (RBoostClassifier(class_weight=[{0: 1, 1: 2}] * 3), X > 0),
    ],
)
def test_a_saved_estimator_keeps_its_classes_and_parameters(model, labels, tmp_path):
    model.set_params(n_estimators=3).fit(X, labels).save(tmp_path / "model.json")
    loaded = type(model).load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.get_params() == model.get_params()
    assert_array_equal(Booster.load(tmp_path / "model.json").predict(X), model.booster_.predict(X))
    with pytest.raises(ValueError, match="not saved by RBoostRanker"):
        RBoostRanker.load(tmp_path / "model.json")


@pytest.mark.parametrize("cls", [Booster, RBoostRegressor, RBoostClassifier, RBoostRanker])
def test_misspellings_name_the_nearest(cls):
    with pytest.raises(TypeError, match="'max_depth'"):
        cls(max_dept=3)
    with pytest.raises(AttributeError, match="'max_depth'"):
        cls().max_dept = 3
    with pytest.raises(AttributeError, match="'feature_importances_'"):
        _ = cls().feature_importance_
    with pytest.raises(TypeError, match="'eval_set'"):
        cls().fit(X, y, evalset=[])
    with pytest.raises(AttributeError, match="not fitted"):
        _ = cls().feature_importances_
    assert cls.__doc__.count("\nobjective : ") == cls.__doc__.count("\nmax_bin : ") == 1


def test_a_random_state_object_seeds_the_sampling():
    first, same, other = (
        RBoostRegressor(n_estimators=2, subsample=0.5, random_state=np.random.RandomState(seed))
        .fit(X, y)
        .predict(X)
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, same)
    assert not np.array_equal(first, other)


def test_an_estimator_shows_its_trees_and_points_to_its_booster():
    model = RBoostRegressor(n_estimators=2).fit(X, y)
    assert (len(model.trees_), model.base_score_) == (2, pytest.approx(y.mean()))
    with pytest.raises(AttributeError, match=r"use \.booster_\.to_onnx"):
        model.to_onnx("model.onnx")


def test_a_ranker_scores_by_its_own_gain():
    ranker = RBoostRanker(objective=LambdaRank(gain="linear"), n_estimators=2)
    qid, worth = np.arange(300) // 10, 40 * GRADES
    scores = ranker.fit(X, worth, qid=qid).predict(X)
    expected = ndcg_score(worth.reshape(30, 10), scores.reshape(30, 10))
    assert ranker.score(X, worth, qid=qid) == pytest.approx(expected)


def test_a_classifier_resumes_from_its_checkpoint(tmp_path):
    path = tmp_path / "checkpoint.json"
    model = RBoostClassifier(n_estimators=5, class_weight="balanced", validation_fraction=0.2)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, NAMES, callbacks=[Checkpoint(path, 2), lambda state: 1 / (3 - state.n_rounds)])
    resumed = RBoostClassifier.load(path)
    assert resumed.n_rounds_ == 2
    resumed.fit(X, NAMES, resume=True)
    assert_array_equal(resumed.classes_, ["a", "b", "c"])
    assert_array_equal(resumed.predict_proba(X), model.fit(X, NAMES).predict_proba(X))


@pytest.mark.parametrize("labels", [NAMES, y > 0], ids=["three", "two"])
def test_a_classifiers_stages_are_its_shorter_fits(labels):
    model = RBoostClassifier(n_estimators=3).fit(X, labels)
    stages = zip((1, 2, 3), model.staged_predict(X), model.staged_predict_proba(X), strict=True)
    for n_rounds, classes, probabilities in stages:
        shorter = RBoostClassifier(n_estimators=n_rounds).fit(X, labels)
        assert_array_equal(classes, shorter.predict(X))
        assert_allclose(probabilities, shorter.predict_proba(X))


def test_an_evaluation_set_that_a_pipeline_left_untransformed_gets_a_warning(rng):
    X, y = pd.DataFrame(rng.normal(100, 1, (40, 2))), rng.normal(size=40)
    pipeline = make_pipeline(StandardScaler(), RBoostRegressor(n_estimators=1))
    with pytest.warns(UserWarning, match="does not transform eval_set"):
        pipeline.fit(X, y, rboostregressor__eval_set=[(X, y)])
    pipeline.fit(X, y, rboostregressor__eval_set=[(pipeline[0].transform(X), y)])
