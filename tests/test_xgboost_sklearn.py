"""The estimators of `rboost.xgboost`, against the real ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV

import rboost.xgboost as xgb
from peer_data import assert_close32, labels_for, numeric

X, SIGNAL = numeric()
HELD, HELD_SIGNAL = numeric(seed=1)
WEIGHTS = np.linspace(0.5, 2, len(X))
EXACT = {"tree_method": "exact", "max_depth": 3, "min_child_weight": 4, "n_jobs": 1}


def logistic(y_true, raw, sample_weight):
    share = 1 / (1 + np.exp(-raw))
    return sample_weight * (share - y_true), sample_weight * share * (1 - share)


def softmax(y_true, raw, sample_weight):
    shares = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    pair = shares - np.eye(4)[y_true.astype(int)], 2 * shares * (1 - shares)
    return tuple((sample_weight[:, None] * part).reshape(-1, 1) for part in pair)


@pytest.mark.filterwarnings("ignore:Since 2.1.0, the shape")
@pytest.mark.parametrize(
    ("name", "params", "kind"),
    [
        ("XGBRegressor", {"eval_metric": mean_absolute_error, "eta": 1}, "real"),
        ("XGBRegressor", {"reg_lambda": 5, "missing": X[0, 4]}, "columns"),
        ("XGBClassifier", {"scale_pos_weight": 2, "eval_metric": "auc"}, "binary"),
        ("XGBClassifier", {"objective": logistic}, "binary"),
        ("XGBClassifier", {}, "classes"),
        ("XGBClassifier", {"objective": "multi:softmax"}, "classes"),
        ("XGBClassifier", {"objective": softmax}, "classes"),
        ("XGBClassifier", {}, "tags"),
    ],
)
def test_fits_what_the_real_estimator_does(name, params, kind, tmp_path):
    if callable(params.get("objective")) and xgboost.__version__ < "3.3":
        pytest.skip("earlier versions give a custom objective no weights")

    def results(model):
        values = [model.predict(HELD), model.feature_importances_, model.best_iteration]
        return values + ([model.predict_proba(HELD)] if name == "XGBClassifier" else [])

    ours, theirs = (
        getattr(lib, name)(n_estimators=6, early_stopping_rounds=1, **EXACT | params).fit(
            X,
            labels_for(kind, SIGNAL),
            sample_weight=WEIGHTS,
            eval_set=[(HELD, labels_for(kind, HELD_SIGNAL))],
            verbose=False,
        )
        for lib in (xgb, xgboost)
    )
    logs = [model.evals_result()["validation_0"] for model in (ours, theirs)]
    assert list(logs[0]) == list(logs[1])
    assert_close32(*(list(log.values()) for log in logs))
    assert_close32(ours.intercept_, theirs.intercept_)
    ours.save_model(tmp_path / "model.json")
    loaded = [getattr(lib, name)() for lib in (xgb, xgboost)]
    for model in loaded:
        model.load_model(tmp_path / "model.json")
    for model in ours, pickle.loads(pickle.dumps(ours)), *loaded:
        for found, expected in zip(results(model), results(theirs), strict=True):
            assert_close32(found, expected)


def test_takes_the_keywords_of_the_real_estimators():
    for name in "XGBRegressor", "XGBClassifier", "XGBRanker":
        ours, theirs = (getattr(lib, name)().get_params() for lib in (xgb, xgboost))
        assert ours.keys() == theirs.keys()
        assert ours["objective"] == theirs["objective"]


def test_works_in_a_search():
    model = xgb.XGBClassifier(n_estimators=5, eta=0.5)
    assert repr(clone(model)) == "XGBClassifier(n_estimators=5, eta=0.5)"
    with pytest.raises(NotFittedError):
        model.predict(X)
    grid = {"max_depth": [1, 4], "min_split_loss": [0, 1e9]}
    search = GridSearchCV(model, grid, cv=2, scoring="roc_auc").fit(X, SIGNAL > 0)
    assert search.best_params_ == {"max_depth": 4, "min_split_loss": 0}
    with pytest.raises(ValueError, match="Invalid classes"):
        model.fit(X, 1 + (SIGNAL > 0))


def test_the_labels_settle_the_objective_and_the_number_of_classes():
    for lib in xgb, xgboost:
        model = lib.XGBClassifier(n_estimators=1, num_class=6).fit(X, labels_for("classes", SIGNAL))
        assert model.predict_proba(X).shape == (len(X), 4)
        assert model.objective == model.get_xgb_params()["objective"] == "multi:softprob"


def test_ranker_takes_queries_in_three_ways():
    y, sizes = labels_for("binary", SIGNAL), [20, 40, 90, 150]
    qid = np.repeat(range(4), sizes)
    plain = pd.DataFrame(X, columns=list("abcde"))
    table = plain.assign(qid=qid)
    model = xgb.XGBRanker(n_estimators=3, max_depth=2, eval_metric=roc_auc_score)
    expected = model.fit(X, y, group=sizes).predict(X)
    assert np.array_equal(model.fit(X, y, qid=qid).predict(X), expected)
    each = [roc_auc_score(y[qid == query], expected[qid == query]) for query in range(4)]
    quality = pytest.approx(np.average(each, weights=sizes))
    for held, options in (
        (table, {}),
        (plain, {"eval_qid": [qid]}),
        (plain, {"eval_group": [sizes]}),
    ):
        model.fit(table, y, eval_set=[(held, y)], verbose=False, **options)
        assert model.evals_result()["validation_0"]["roc_auc_score"][-1] == quality
    assert np.array_equal(model.predict(table), expected)
    theirs = xgboost.XGBRanker(eval_metric=roc_auc_score)
    theirs.load_model(model.get_booster().save_raw())
    assert model.score(table, y) == quality
    assert theirs.score(table, y) == quality
    with pytest.raises(ValueError, match="needs the queries"):
        model.score(plain, y)
    with pytest.raises(ValueError, match="needs the queries"):
        model.fit(table, y, eval_set=[(plain, y)])
    with pytest.raises(ValueError, match="must not be given too"):
        model.fit(table, y, qid=qid)
