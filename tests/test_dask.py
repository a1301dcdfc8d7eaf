"""A fit on a cluster gives the model of a fit in one process, bit for bit."""

from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rboost
from clusters import EDGES, N_ROWS, assert_same_fit, assert_same_model, cluster, spread, table
from rboost import objectives

X, SIGNAL = table()
RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.exponential(size=N_ROWS) * (RANDOM.random(N_ROWS) < 0.9)
BINARY, POSITIVE = (SIGNAL > 0).astype(int), np.exp(SIGNAL / 4)
# The last class is on one worker alone.
CLASSES = np.digitize(SIGNAL, [-1, 1]) + (np.arange(N_ROWS) > 2900)
# Queries lie within partitions, in no order.
QID = np.searchsorted(EDGES, np.arange(N_ROWS), side="right") + 10 * RANDOM.integers(0, 30, N_ROWS)


@pytest.fixture(scope="module")
def client():
    with cluster(3) as client:
        yield client


def frame():
    """Each partition has levels that the others lack, and the first has no `late` value at all."""
    rows = np.arange(N_ROWS)
    columns = {f"x{at}": X[:, at] for at in range(4)}
    columns["town"] = [f"town {level}" for level in rows // 500 + 6 * (SIGNAL > 0.5)]
    columns["late"] = [None if row < 700 else "ab"[int(SIGNAL[row] > 2)] for row in rows]
    columns["code"] = rows // 400 + 10 * (SIGNAL > -1)
    return pd.DataFrame(columns, index=RANDOM.permutation(N_ROWS))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"tree_method": "approx", "max_bin": 16, "objective": "logistic", "subsample": 0.7},
        {"tree_method": "approx", "max_bin": 16},
        {"subsample": 0.5, "colsample_bytree": 0.8, "colsample_bynode": 0.6, "random_state": 3},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": None},
        {"max_leaves": 11, "gamma": 2.0, "reg_alpha": 0.5, "min_child_weight": 20},
        {"max_depth": None, "max_bin": 1024, "min_child_weight": 8, "n_estimators": 2, "n_jobs": 2},
        {"monotone_constraints": {3: 1}, "interaction_constraints": [[0, 1], [2, 3]]},
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [{}, {"sample_weight": WEIGHTS}], ids=["plain", "weighted"])
def test_every_way_to_grow(client, params, weights):
    assert_same_fit(client, X, BINARY, params, **weights)


@pytest.mark.parametrize(
    ("objective", "y", "metrics"),
    [
        ("squared_error", np.c_[SIGNAL, POSITIVE], ["rmse", "mae"]),
        ("absolute_error", SIGNAL, None),
        ("huber", SIGNAL, None),
        (objectives.Quantile([0.1, 0.5, 0.9]), SIGNAL.round(1), None),
        ("squared_log_error", POSITIVE, None),
        ("poisson", POSITIVE, None),
        ("gamma", POSITIVE, None),
        ("tweedie", POSITIVE, None),
        ("logistic", BINARY, ["logloss", "error", "auc", "aucpr"]),
        ("hinge", BINARY, None),
        ("softmax", CLASSES, ["mlogloss", "auc"]),
        ("aft", np.c_[POSITIVE, np.where(BINARY, np.inf, POSITIVE)], None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_objectives_and_metrics(client, objective, y, metrics):
    params = {"objective": objective, "eval_metric": metrics, "n_estimators": 3}
    model = assert_same_fit(client, X, y, params)
    margin = RANDOM.normal(size=model.predict(X).shape) / 4
    assert_same_fit(client, X, y, params, sample_weight=WEIGHTS, base_margin=margin)


@pytest.mark.parametrize("qid", [QID, QID.astype(str)], ids=["numbers", "text"])
def test_ranking(client, qid):
    params = {"objective": "lambdarank", "eval_metric": ["ndcg@5", "map"]}
    assert_same_fit(client, X, BINARY, params, qid=qid)


@pytest.mark.parametrize(
    "weights", [None, WEIGHTS, np.arange(N_ROWS) % 4], ids=["1", "real", "whole"]
)
def test_custom_objectives_and_metrics(client, weights):
    def log_cosh(y, raw):
        slope = np.tanh(raw - y)
        return slope, 1 - slope**2

    def pinball(y, raw):
        return np.maximum(0.9 * (y - raw), 0.1 * (raw - y))

    def scaled_absolute(y, raw, scale):
        return np.abs(y - raw) * scale

    columns = {} if weights is None else {"sample_weight": weights}
    metric = rboost.Metric(lambda y, predicted: np.abs(y - predicted), name="distance")
    params = {"eval_metric": metric, "n_estimators": 3}
    assert_same_fit(client, X, 10 * SIGNAL, params | {"objective": log_cosh}, **columns)
    for loss, extra in (pinball, {}), (scaled_absolute, {"scale": POSITIVE}):
        params = {"objective": rboost.Objective(loss=loss), "n_estimators": 2}
        assert_same_fit(client, X, SIGNAL + 100, params, extra=extra, **columns)


def test_a_custom_objective_may_compare_the_rows_of_a_query(client):
    def centred(y, raw, qid):
        queries = np.unique(qid, return_inverse=True)[1]
        return raw - y + (np.bincount(queries, y) / np.bincount(queries))[queries], 1.0

    assert_same_fit(client, X, SIGNAL, {"objective": centred}, qid=QID)


def test_a_loss_is_probed_at_the_same_rows_of_large_data(client):
    X, y = table(9000)
    params = {"objective": rboost.Objective(loss=lambda y, raw: np.abs(y - raw)), "n_estimators": 2}
    weights = np.arange(len(y)) % 3
    assert_same_fit(
        client, X, y, params, edges=(0, 1, 4001, 4100, 7777, 9000), sample_weight=weights
    )


@pytest.mark.parametrize("tree_method", ["hist", "approx"])
def test_more_rows_than_the_quantile_sample(client, tree_method):
    X, y = table(130_000)
    params = {"tree_method": tree_method, "objective": "absolute_error", "n_estimators": 2}
    assert_same_fit(client, X, y, params, edges=(0, 50_001, 50_100, 90_000, 130_000))


@pytest.mark.parametrize("edges", [(0, N_ROWS), (0, 1, N_ROWS), (*range(0, N_ROWS, 70), N_ROWS)])
def test_any_partitioning(client, edges):
    assert_same_fit(client, X, SIGNAL, {"subsample": 0.6}, edges=edges)


def test_a_chain_of_near_ties_is_settled_alike(client):
    """Beside so large a step, the gains from noise are only a few ties apart."""
    wide = np.random.default_rng(0).normal(size=(N_ROWS, 30))
    y = 1e6 * (wide[:, 0] > 0) + 3 * SIGNAL
    assert_same_fit(client, wide, y, {"reg_lambda": 0, "max_depth": 8, "n_estimators": 2})


def test_a_worker_whose_rows_all_weigh_nothing(client):
    weights = (np.arange(N_ROWS) >= 1000) * WEIGHTS
    for objective in "huber", rboost.Objective(loss=lambda y, raw: np.abs(y - raw)):
        params = {"objective": objective, "n_estimators": 2}
        edges = (0, 1000, 2000, N_ROWS)
        assert_same_fit(client, X, SIGNAL, params, edges=edges, sample_weight=weights)


def test_categories_that_differ_between_partitions(client):
    model = assert_same_fit(client, frame(), SIGNAL, {"categorical_features": ["code"]})
    assert (model.feature_importances_[4:] > 0).all()


def test_sparse_blocks(client):
    dense = np.nan_to_num(X) * (RANDOM.random(X.shape) < 0.1)
    blocks = spread(client, dense).map_blocks(sparse.csr_matrix)
    model = rboost.Booster(n_estimators=3)
    assert_same_model(model.fit(blocks, SIGNAL), rboost.Booster(n_estimators=3).fit(dense, SIGNAL))


def test_columns_are_matched_by_position_whatever_their_chunks(client):
    local = rboost.Booster(n_estimators=3).fit(X, SIGNAL, WEIGHTS)
    y = dd.from_pandas(pd.Series(SIGNAL), npartitions=5)
    remote = rboost.Booster(n_estimators=3).fit(da.from_array(X, (450, 4)), y, WEIGHTS)
    assert_same_model(remote, local)


def test_labels_follow_their_rows_through_a_shuffle(client):
    whole = pd.DataFrame({"x": SIGNAL, "y": BINARY, "qid": QID % 7})
    shuffled = dd.from_pandas(whole, npartitions=6).shuffle(on="qid")
    model = rboost.Booster(objective="lambdarank", n_estimators=1, max_depth=1, max_bin=4096)
    model.fit(shuffled[["x"]], shuffled["y"], qid=shuffled["qid"])
    assert abs(model.trees_[0].threshold[0]) < 0.01


def test_early_stopping_and_resuming(client):
    params = {"n_estimators": 60, "learning_rate": 0.8, "early_stopping_rounds": 3}
    valid = table(seed=5)
    stopped = assert_same_fit(client, X, SIGNAL, params, valid=valid)
    assert stopped.n_rounds_ < 20

    def fit(place_train, place_valid):
        train, sets = map(place_train, (X, SIGNAL)), [tuple(map(place_valid, valid))]
        data = rboost.Dataset(*train)
        model = rboost.Booster(n_estimators=2, subsample=0.8).fit(data)
        model.n_estimators = 4
        return model.fit(data, eval_set=[data, *sets], resume=True)

    def remote(values):
        return spread(client, values)

    local = fit(np.asarray, np.asarray)
    for places in (remote, remote), (remote, np.asarray), (np.asarray, remote):
        assert_same_model(fit(*places), local)


def test_callbacks_run_in_the_callers_process(client):
    def fit(X, y):
        seen = []

        def watch(state):
            seen.append((state.best_gain, state.model.n_rounds_))
            state.learning_rate /= 2
            return state.iteration == 2

        return rboost.Booster().fit(X, y, callbacks=[watch]), seen

    (remote, seen), (local, expected) = fit(spread(client, X), SIGNAL), fit(X, SIGNAL)
    assert seen == expected
    assert_same_model(remote, local)


def test_two_fits_share_a_cluster(client):
    data = rboost.Dataset(spread(client, X), spread(client, SIGNAL))
    models = [rboost.Booster(n_estimators=8, max_depth=depth) for depth in (2, 3)]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda model: model.fit(data), models))
    for model in models:
        assert_same_model(
            model, rboost.Booster(n_estimators=8, max_depth=model.max_depth).fit(X, SIGNAL)
        )


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3.0}])
def test_the_classifier(client, class_weight):
    features, names = frame(), pd.Series(np.array(["low", "mid", "high", "rare"])[CLASSES])

    def fit(place):
        X, y = place(features), place(names)
        model = rboost.RBoostClassifier(n_estimators=2, class_weight=class_weight)
        return model.fit(X, y, place(WEIGHTS), eval_set=[(X, y), (place(features.copy()), y)]), X

    (remote, lazy), (local, _) = fit(lambda values: spread(client, values)), fit(lambda same: same)
    assert_same_model(remote.booster_, local.booster_)
    assert remote.classes_.tolist() == ["high", "low", "mid", "rare"]
    for method in "predict", "predict_proba", "decision_function", "shap_values":
        found, expected = getattr(remote, method)(lazy), getattr(local, method)(features)
        assert isinstance(found, da.Array)
        np.testing.assert_array_equal(found.compute(), expected)
    assert remote.score(lazy, spread(client, names)) == local.score(features, names)


def test_the_regressor_and_the_ranker(client):
    for kind, columns in (rboost.RBoostRegressor, {}), (rboost.RBoostRanker, {"qid": QID}):
        lazy = {name: spread(client, values) for name, values in columns.items()}
        arguments = spread(client, X), spread(client, BINARY)
        remote = kind(n_estimators=2).fit(*arguments, **lazy)
        local = kind(n_estimators=2).fit(X, BINARY, **columns)
        assert_same_model(remote.booster_, local.booster_)
        assert remote.score(*arguments, **lazy) == local.score(X, BINARY, **columns)


@pytest.mark.parametrize("features", [X, frame()], ids=["array", "frame"])
def test_predictions_are_lazy(client, features):
    model = rboost.Booster(objective="softmax", n_estimators=2, max_depth=3).fit(features, CLASSES)
    lazy, margin = spread(client, features), RANDOM.normal(size=(N_ROWS, 4))
    methods = ("predict", "apply", "shap_values", "shap_interactions")
    pairs = [(getattr(model, name)(lazy), getattr(model, name)(features)) for name in methods]
    options = {"raw": True, "n_rounds": 1}
    expected = model.predict(features, base_margin=margin, **options)
    pairs.append((model.predict(lazy, base_margin=spread(client, margin), **options), expected))
    model.fit(features, BINARY)  # What was asked for before keeps the model of that time.
    for found, expected in pairs:
        assert (found.shape[1:], found.dtype) == (expected.shape[1:], expected.dtype)
        np.testing.assert_array_equal(found.compute(), expected)
