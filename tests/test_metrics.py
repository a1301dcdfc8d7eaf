"""The built-in metrics, against scikit-learn, XGBoost and brute force."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest
import xgboost
from scipy import special
from sklearn import metrics

import losses
import rboost
from rboost import objectives
from rboost._metrics import gauges

N_ROWS = 700


def measure(name, y, predictions, weights=None, qid=None, objective=None):
    data = rboost.Dataset(np.zeros((len(y), 1)), y, weights, qid=qid)
    (gauge,) = gauges(name, objective or objectives.SquaredError(), data, None)
    outputs = np.asarray(predictions, dtype=float).reshape(len(y), -1).T
    return gauge.measure(np.ascontiguousarray(outputs))


def close(expected):
    return pytest.approx(expected, rel=1e-11)


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request, rng):
    weights = rng.uniform(0, 3, N_ROWS) * (rng.random(N_ROWS) < 0.9)
    return weights if request.param == "weighted" else None


def error_rate(y, p, sample_weight, cut=0.5):
    return metrics.hamming_loss(y, p > cut, sample_weight=sample_weight)


def class_error_rate(y, p, sample_weight):
    return metrics.zero_one_loss(y, p.argmax(axis=1), sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("name", "labels", "peer"),
    [
        ("rmse", losses.real, metrics.root_mean_squared_error),
        ("rmsle", losses.counts, metrics.root_mean_squared_log_error),
        ("mae", losses.real, metrics.mean_absolute_error),
        ("mape", losses.real, metrics.mean_absolute_percentage_error),
        ("pinball@0.8", losses.real, partial(metrics.mean_pinball_loss, alpha=0.8)),
        ("poisson_deviance", losses.counts, metrics.mean_poisson_deviance),
        ("gamma_deviance", losses.positive, metrics.mean_gamma_deviance),
        ("tweedie_deviance@1.3", losses.counts, partial(metrics.mean_tweedie_deviance, power=1.3)),
        ("logloss", losses.binary, metrics.log_loss),
        ("mlogloss", losses.binary, metrics.log_loss),
        ("error", losses.binary, error_rate),
        ("merror", losses.binary, error_rate),
        ("error@0.7", losses.binary, partial(error_rate, cut=0.7)),
        ("auc", losses.binary, metrics.roc_auc_score),
        ("average_precision", losses.binary, metrics.average_precision_score),
    ],
)
def test_one_output_matches_scikit_learn(name, labels, peer, weights, rng):
    signal = rng.normal(size=N_ROWS)
    y, p = labels(signal, rng), special.expit(signal).round(2)
    assert measure(name, y, p, weights) == close(peer(y, p, sample_weight=weights))


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("mlogloss", metrics.log_loss),
        ("logloss", metrics.log_loss),
        ("merror", class_error_rate),
        ("error", class_error_rate),
        ("auc", partial(metrics.roc_auc_score, multi_class="ovr")),
        ("weighted_auc", partial(metrics.roc_auc_score, multi_class="ovr", average="weighted")),
        ("average_precision", metrics.average_precision_score),
    ],
)
def test_classes_match_scikit_learn(name, peer, weights, rng):
    signal = rng.normal(size=N_ROWS)
    y = losses.grades(signal, rng)
    p = special.softmax(np.outer(signal, [-1, 0, 1]) + rng.normal(size=(N_ROWS, 3)), axis=1)
    assert measure(name, y, p, weights) == close(peer(y, p, sample_weight=weights))


@pytest.mark.parametrize("name", ["logloss", "error", "error@0.7", "auc", "average_precision"])
def test_two_softmax_classes_are_a_binary_problem(name, rng):
    y, p = rng.integers(2, size=N_ROWS), rng.random(N_ROWS)
    assert measure(name, y, np.column_stack([1 - p, p])) == close(measure(name, y, p))


@pytest.mark.parametrize("name", ["mae", "logloss", "error", "auc", "average_precision"])
def test_label_columns_are_averaged(name, weights, rng):
    y, p = rng.integers(2, size=(N_ROWS, 3)), rng.random((N_ROWS, 3))
    each = [measure(name, *columns, weights) for columns in zip(y.T, p.T, strict=True)]
    assert measure(name, y, p, weights) == close(np.mean(each))


def test_auc_leaves_out_a_class_with_no_rows(rng):
    y, p = 2 * rng.integers(2, size=N_ROWS), rng.dirichlet([1, 1, 1], N_ROWS)
    each = [metrics.roc_auc_score(y == label, p[:, label]) for label in (0, 2)]
    assert measure("auc", y, p) == close(np.mean(each))


def test_a_soft_label_is_a_positive_and_a_negative_row(rng):
    y, p = rng.random(N_ROWS), rng.random(N_ROWS)
    both = metrics.roc_auc_score(np.repeat([1, 0], N_ROWS), [*p, *p], sample_weight=[*y, *(1 - y)])
    assert measure("auc", y, p) == close(both)


@pytest.mark.parametrize("name", ["rmse", "logloss", "poisson_deviance", "auc"])
def test_rows_of_weight_zero_may_predict_anything(name):
    assert measure(name, [0, 1, 1], [0.2, 0.7, np.nan], [1, 1, 0]) == close(
        measure(name, [0, 1], [0.2, 0.7])
    )


@pytest.mark.parametrize(("name", "k"), [("ndcg", None), ("ndcg@5", 5), ("linear_ndcg@5", 5)])
def test_ndcg_matches_scikit_learn(name, k, rng):
    y, p = rng.integers(4, size=(400, 12)) * (rng.random((400, 1)) < 0.9), rng.random((400, 12))
    weights, order = rng.random(400), rng.permutation(y.size)
    qid = np.repeat(np.arange(400), 12)[order]
    gains = y if name.startswith("linear") else 2**y - 1
    expected = metrics.ndcg_score(gains, p.round(1), k=k, sample_weight=weights)
    rows = y.ravel()[order], p.round(1).ravel()[order], weights[qid], qid
    assert measure(name + "-", *rows) == close(expected)
    assert measure(name, *rows) == close(expected + np.average(~y.any(axis=1), weights=weights))


@pytest.mark.parametrize("k", [2, 4, 9])
def test_map_is_the_mean_over_the_orders_of_ties(k):
    y, p = np.array([0, 1, 2, 0, 1, 1]), np.array([3, 2, 2, 2, 1, 3])
    orders = [
        list(order) for order in permutations(range(6)) if (np.diff(p[list(order)]) <= 0).all()
    ]
    hits = np.array([y[order][:k] > 0 for order in orders])
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    expected = (hits * precisions).sum(axis=1).mean() / min(k, 4)
    assert measure(f"map@{k}", y, p, qid=np.zeros(6)) == close(expected)


def test_survival_likelihoods_match_their_losses(weights, rng):
    raw, w = rng.normal(size=N_ROWS), np.ones(N_ROWS) if weights is None else weights + 0.1
    y = losses.events(raw, rng)
    assert measure("cox_nll", y, np.exp(raw), w) == close(w @ losses.cox(y, raw, w) / (w @ y[:, 1]))
    y = losses.intervals(raw, rng)
    for distribution in losses.NOISES:
        found = measure("aft_nll", y, np.exp(raw), w, objective=objectives.AFT(distribution, 0.2))
        assert found == close(np.average(losses.aft(y, raw, distribution, 0.2), weights=w))


def pairs_in_order(lower, upper, lateness, weights):
    is_before = (upper[:, None] < lower) | ((upper[:, None] == lower) & (lower < upper))
    pairs = is_before * (1 if weights is None else np.outer(weights, weights))
    return np.sum(pairs * (np.sign(lateness - lateness[:, None]) + 1) / 2) / pairs.sum()


def test_concordance_matches_a_count_of_pairs(weights, rng):
    signal = rng.normal(size=N_ROWS).round(1)
    y = losses.events(signal, rng)
    expected = pairs_in_order(y[:, 0], np.where(y[:, 1], y[:, 0], np.inf), signal, weights)
    assert measure("concordance", y, -signal, weights, objective=objectives.Cox()) == close(
        expected
    )
    y = np.ceil(4 * losses.intervals(signal, rng))
    found = measure("concordance", y, signal, weights, objective=objectives.AFT())
    assert found == close(pairs_in_order(*y.T, signal, weights))


@pytest.mark.parametrize(
    ("name", "objective", "labels"),
    [
        ("aucpr", "binary:logistic", losses.binary),
        ("mphe", "reg:pseudohubererror", losses.real),
        ("poisson-nloglik", "count:poisson", losses.counts),
        ("gamma-nloglik", "reg:gamma", losses.positive),
        ("gamma-deviance", "reg:gamma", losses.positive),
        ("tweedie-nloglik@1.2", "reg:tweedie", losses.counts),
        ("cox-nloglik", "survival:cox", losses.positive),
        ("aft-nloglik", "survival:aft", losses.intervals),
        ("interval-regression-accuracy", "survival:aft", losses.intervals),
        ("ndcg@3", "rank:ndcg", losses.grades),
        ("map@3", "rank:map", losses.binary),
        ("map-", "rank:map", losses.binary),
        ("pre@3", "rank:map", losses.binary),
    ],
)
def test_xgboosts_names_give_its_values(name, objective, labels, rng):
    margin = rng.normal(size=N_ROWS)
    y, qid = labels(margin, rng), np.arange(N_ROWS) // 7 if "rank" in objective else None
    named = {"label": y}
    if y.ndim == 2:
        named = {"label_lower_bound": y[:, 0], "label_upper_bound": y[:, 1]}
    matrix = xgboost.DMatrix(np.zeros((N_ROWS, 1)), base_margin=margin, qid=qid, **named)
    params, history = {"objective": objective, "eval_metric": name, "nthread": 1}, {}
    model = xgboost.train(
        params, matrix, 1, evals=[(matrix, "train")], evals_result=history, verbose_eval=False
    )
    ((expected,),) = history["train"].values()
    assert measure(name, y, model.predict(matrix), qid=qid) == pytest.approx(expected, rel=2e-5)


def test_metrics_follow_the_objectives_settings(rng):
    y, p = rng.random(N_ROWS), rng.random((N_ROWS, 2))
    each = [losses.pinball(y, p[:, 0], 0.1), losses.pinball(y, p[:, 1], 0.7)]
    assert measure(None, y, p, objective=objectives.Quantile([0.1, 0.7])) == close(np.mean(each))
    assert measure("pinball@0.1,0.7", y, p) == close(np.mean(each))
    p = p[:, 0]
    huber = losses.huber(y, p, 0.3).mean()
    assert measure(None, y, p, objective=objectives.Huber(0.3)) == close(huber)
    for name, power in [("tweedie_deviance", 1.2), ("tweedie_deviance@1.7", 1.7)]:
        expected = metrics.mean_tweedie_deviance(y, p, power=power)
        assert measure(name, y, p, objective=objectives.Tweedie(1.2)) == close(expected)


@pytest.mark.parametrize("name", ["auc", "average_precision", "ndcg@3", "map", "logloss", "error"])
def test_early_stopping_knows_the_direction(name, rng):
    best = np.argmin if name in ("logloss", "error") else np.argmax
    X = rng.normal(size=(N_ROWS, 3))
    y = losses.binary(X.sum(axis=1), rng)
    valid = rboost.Dataset(X[400:], y[400:], qid=np.arange(300) // 10)
    model = rboost.Booster(objective="logistic", eval_metric=name, early_stopping_rounds=5)
    model.fit(X[:400], y[:400], eval_set=[valid])
    assert model.best_iteration_ == best(model.history_["valid_0"][name]) > 0


@pytest.mark.parametrize(
    ("name", "y", "predictions", "message"),
    [
        ("logloss", [0, 1], [0.5, 1.5], "between 0 and 1, but row 1 has 1.5"),
        ("logloss", [0, 2], [0.5, 0.5], "between 0 and 1, but row 1 of y"),
        ("error", [0, 1], [-2, 0.5], "between 0 and 1, but row 0"),
        ("error@0.7", [0, 1], np.eye(2, 3), "two classes"),
        ("mlogloss", [0, 1], [[0.5, 0.5], [2, -1]], "between 0 and 1"),
        ("mlogloss", [0, 1], [[0.5, 0.5], [0.5, 0.7]], "sum to 1"),
        ("merror", [0, 2], np.eye(2), "whole numbers from 0 to 1"),
        ("merror", [0, 1], [[np.nan, 1], [0, 1]], "finite"),
        ("auc", [1, 1], [0.2, 0.3], "two classes"),
        ("auc", [1, 2], [0.2, 0.3], "between 0 and 1"),
        ("rmse", [0, 1], np.eye(2), "an output for each label column"),
        ("rmse", [0, 1], [0, np.nan], "finite, but row 1"),
        ("rmsle", [0, 1], [0, -1], "above -1"),
        ("mape", [1, 0], [1, 1], "none may be 0"),
        ("poisson_deviance", [0, 1], [1, -1], "above 0, but row 1"),
        ("gamma_deviance", [0, 1], [1, 1], "above 0, but row 0 of y"),
        ("ndcg", [0, 1], [0, 1], "pass qid="),
        ("concordance", [2, 2], [0, 1], "order is known"),
        ("cox_nll", [1, 2], [-1, 1], "above 0"),
    ],
)
def test_inputs_outside_the_domain_are_refused(name, y, predictions, message):
    with pytest.raises(ValueError, match=f"cannot measure '{name}'.*{message}"):
        measure(name, y, predictions)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("log_loss", "did you mean 'logloss'"),
        ("ndgc@10", "did you mean 'ndcg'"),
        ("rmse@2", "takes no setting"),
        ("rmse-", "final '-'"),
        ("ndcg@0", "number of places"),
        ("ndcg@2.5", "number of places"),
        ("precision", "precision@10"),
        ("pinball@90", "between 0 and 1"),
        ("error@nan", "finite"),
        ("error@high", "'high'"),
        ("tweedie_deviance@3", "between 1 and 2"),
    ],
)
def test_a_bad_name_is_refused_before_training(name, message):
    with pytest.raises(ValueError, match=message):
        rboost.Booster(eval_metric=name).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("auc", [1, 1], "cannot measure 'auc'.*two classes"),
        ("mape", [1, 0], "cannot measure 'mape'.*row 1"),
        ("ndcg", [0, 1], "cannot measure 'ndcg'.*qid"),
        ("rmse", [0, 1, 2], "X has 2 rows but y has 3"),
    ],
)
def test_bad_labels_are_refused_before_training_with_the_name_of_their_set(name, y, message):
    with pytest.raises(ValueError, match=f"in the evaluation set 'held': {message}"):
        rboost.Booster(eval_metric=name, n_estimators=0).fit(
            [[0], [1]], [0, 1], eval_set={"held": ([[0], [1]], y)}
        )


def test_bad_predictions_are_refused_with_the_name_of_their_set():
    with pytest.raises(ValueError, match=r"'valid_0': cannot measure 'logloss'.*right link"):
        rboost.Booster(eval_metric="logloss").fit([[0]], [5], eval_set=[([[0]], [1])])


@pytest.mark.parametrize("scale", [0, 1e-300, 1e-160, 1e160, 1e300])
def test_rmse_holds_where_its_squares_would_not(scale):
    found = measure("rmse", scale * np.array([1, 7]), [0, 0])
    assert found == pytest.approx(5 * scale, rel=1e-11, abs=0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("name", ["auc", "concordance"])
def test_measures_of_pairs_hold_where_products_of_weights_would_not(name, scale, rng):
    y, p, weights = rng.random((3, N_ROWS))
    assert measure(name, y, p, scale * weights) == close(measure(name, y, p, weights))


def test_more_rows_than_one_task_sorts_are_measured_in_order(rng):
    p = rng.random(400_000).round(5)
    y, weights = rng.random(len(p)) < p, rng.integers(3, size=len(p))
    area = metrics.roc_auc_score(y, p, sample_weight=weights)
    assert measure("auc", y, p, weights) == close(area)
    assert measure("concordance", 1.0 + y, p, weights) == close(area)
    ndcg = metrics.ndcg_score([y], [p], k=1000)
    assert measure("ndcg@1000", y, p, qid=np.zeros(len(p), int)) == close(ndcg)


def test_a_word_is_not_taken_for_the_direction_of_a_metric():
    with pytest.raises(TypeError, match="greater_is_better must be True or False"):
        rboost.Metric(metrics.mean_absolute_error, "min")
