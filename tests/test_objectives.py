"""The built-in objectives as users meet them: what they learn, and what they refuse."""

import time

import numpy as np
import pytest

import losses
import rboost
from rboost import objectives

LABELS = {loss.objective: loss.labels for loss in losses.POINTWISE} | {
    objectives.Quantile([0.2, 0.7]): losses.real,
    objectives.Softmax(): losses.grades,
    objectives.Cox(): losses.events,
    objectives.LambdaRank(): losses.grades,
    objectives.LambdaRank("map"): losses.grades,
    objectives.Pairwise(): losses.grades,
}
every_objective = pytest.mark.parametrize("objective", LABELS, ids=repr)


def sample(objective, rng, n_rows=400):
    X = rng.normal(size=(n_rows, 3))
    return X, LABELS[objective](2 * X[:, 0], rng), rng.integers(n_rows // 20, size=n_rows)


def fit(objective, X, y, weights=None, *, qid=None, base_margin=None, **params):
    model = rboost.Booster(objective=objective, **{"n_estimators": 8, "max_depth": 3} | params)
    return model.fit(X, y, weights, qid=qid, base_margin=base_margin)


def test_every_class_has_a_name():
    classes = [getattr(objectives, name) for name in objectives.__all__]
    assert all(objectives.Builtin._named(cls.name) == cls() for cls in classes)
    assert {type(objective) for objective in LABELS} == set(classes)


@every_objective
def test_it_improves_its_metric_and_survives_saving(objective, rng, tmp_path):
    (X, y, qid), (X_valid, y_valid, qid_valid) = sample(objective, rng), sample(objective, rng)
    valid = rboost.Dataset(X_valid, y_valid, qid=qid_valid)
    model = rboost.Booster(objective=objective, n_estimators=25, max_depth=1)
    values = model.fit(X, y, qid=qid, eval_set=[valid]).history_["valid_0"]
    first, *_, last = values[objective._metric]
    assert last > first if objective._metric in ("ndcg", "map") else last < first
    model.save(tmp_path / "model.json")
    loaded = rboost.Booster.load(tmp_path / "model.json")
    assert loaded.objective == objective
    np.testing.assert_array_equal(loaded.predict(X_valid), model.predict(X_valid))


@every_objective
def test_integer_weights_are_repeated_rows(objective, rng):
    X, y, qid = sample(objective, rng)
    repeats = rng.integers(1, 4, qid.max() + 1)[qid] * (rng.random(len(X)) < 0.9)
    rows = np.repeat(np.arange(len(X)), repeats)
    copy = np.concatenate([np.arange(count) for count in repeats])
    weighted = fit(objective, X, y, repeats, qid=qid)
    repeated = fit(objective, X[rows], y[rows], qid=3 * qid[rows] + copy)
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-9, atol=1e-12)


@every_objective
def test_the_order_of_rows_does_not_matter(objective, rng):
    X, y, qid = sample(objective, rng)
    order = rng.permutation(len(X))
    shuffled = fit(objective, X[order], y[order], qid=qid[order].astype(str))
    expected = fit(objective, X, y, qid=qid).predict(X)
    np.testing.assert_allclose(shuffled.predict(X), expected, rtol=1e-9, atol=1e-12)


@every_objective
def test_threads_do_not_change_a_bit(objective, rng):
    X, y, qid = sample(objective, rng, 40_000)
    train = rboost.Dataset(X, y, qid=qid)
    one, three = (
        rboost.Booster(objective=objective, n_estimators=2, n_jobs=n_jobs).fit(
            train, eval_set=[train]
        )
        for n_jobs in (1, 3)
    )
    np.testing.assert_array_equal(one.predict(X[:500]), three.predict(X[:500]))
    assert one.history_ == three.history_


@pytest.mark.parametrize(
    "loss", [loss for loss in losses.POINTWISE if loss.labels is not losses.intervals], ids=str
)
def test_each_label_column_is_its_own_model(loss, rng):
    X = rng.normal(size=(200, 2))
    y = np.column_stack([loss.labels(2 * column, rng) for column in X.T])
    alone = np.column_stack([fit(loss.objective, X, column).predict(X) for column in y.T])
    np.testing.assert_array_equal(fit(loss.objective, X, y).predict(X), alone)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@pytest.mark.parametrize("name", ["absolute_error", "quantile", "huber", "gamma"])
def test_the_units_of_the_labels_do_not_matter(name, factor, rng):
    X, y, _ = sample(objectives.Gamma(), rng)
    scaled = fit(objectives.Huber(factor) if name == "huber" else name, X, factor * y)
    np.testing.assert_allclose(scaled.predict(X) / factor, fit(name, X, y).predict(X), rtol=1e-8)


@pytest.mark.parametrize("name", ["absolute_error", "quantile", "huber"])
def test_robust_losses_ignore_wild_labels(name, rng):
    X = rng.normal(size=(1000, 1))
    y = np.where(rng.random(1000) < 0.03, 1e30, np.sign(X[:, 0]))
    predicted = fit(name, X, y, n_estimators=60, min_child_weight=20).predict([[-1], [1]])
    np.testing.assert_allclose(predicted, [-1, 1], atol=0.1)


def test_quantiles_cover_their_shares_and_never_cross(rng):
    X = rng.uniform(0, 1, (8000, 1))
    y = X[:, 0] * (3 + rng.normal(size=8000))
    quantiles = [0.1, 0.5, 0.51, 0.9]
    model = fit(objectives.Quantile(quantiles), X[:4000], y[:4000], n_estimators=80)
    assert (np.diff(model.predict(X, raw=True)) < 0).any()
    assert (np.diff(model.predict(X)) >= 0).all()
    covered = (y[:, None] < model.predict(X))[4000:].mean(axis=0)
    np.testing.assert_allclose(covered, quantiles, atol=0.03)


@pytest.mark.parametrize(
    ("name", "n_rare"), [("poisson", 1), ("poisson", 5), ("poisson", 200), ("tweedie", 5)]
)
def test_a_rare_segment_of_large_counts_is_reached(name, n_rare, rng):
    is_rare = np.arange(20_000) < n_rare
    X, y = is_rare[:, None].astype(float), rng.poisson(np.where(is_rare, 200, 0.1))
    predicted = rboost.Booster(objective=name).fit(X, y).predict([[0], [1]])
    np.testing.assert_allclose(predicted, [y[~is_rare].mean(), y[is_rare].mean()], rtol=0.03)


@pytest.mark.parametrize(
    "objective", ["gamma", objectives.AFT("extreme", 0.05), objectives.AFT("logistic", 0.05)]
)
def test_a_segment_far_below_the_start_is_reached(objective):
    is_low = np.arange(1000) < 200
    model = rboost.Booster(objective=objective, n_estimators=200)
    model.fit(is_low[:, None].astype(float), np.where(is_low, 1e-4, 1))
    np.testing.assert_allclose(model.predict([[0], [1]]), [1, 1e-4], rtol=0.01)


def test_exposure_gives_rates(rng):
    X, exposure = rng.integers(2, size=(2000, 1)), rng.uniform(0.1, 5, 2000)
    y = rng.poisson(exposure * (1 + 3 * X[:, 0]))
    model = fit("poisson", X, y, base_margin=np.log(exposure), n_estimators=150)
    rates = [y[X[:, 0] == x].sum() / exposure[X[:, 0] == x].sum() for x in (0, 1)]
    np.testing.assert_allclose(model.predict([[0], [1]]), rates, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_squared_log_error_fits_at_any_scale(scale):
    X = np.arange(200)[:, None] % 2
    model = fit("squared_log_error", X, scale * (1 + 9 * X[:, 0]), n_estimators=100)
    np.testing.assert_allclose(model.predict([[0], [1]]), [scale, 10 * scale], rtol=0.01)


@pytest.mark.parametrize("name", ["poisson", "tweedie", "squared_log_error", "hinge", "huber"])
def test_labels_that_are_all_zero_predict_zero(name, rng):
    X = rng.normal(size=(50, 2))
    np.testing.assert_allclose(fit(name, X, np.zeros(50)).predict(X), 0, atol=1e-9)


def test_both_forms_of_survival_labels_agree(rng):
    X, y, _ = sample(objectives.Cox(), rng)
    times, signed = y[:, 0], np.where(y[:, 1], y[:, 0], -y[:, 0])
    for name, one, two in [("cox", signed, y), ("aft", times, np.column_stack([times, times]))]:
        np.testing.assert_array_equal(fit(name, X, one).predict(X), fit(name, X, two).predict(X))


@pytest.mark.parametrize("name", ["lambdarank", "pairwise"])
def test_one_huge_query_is_quick(name, rng):
    X, y, _ = sample(objectives.Pairwise(), rng, 200_000)
    start = time.process_time()
    model = fit(name, X, y, qid=np.zeros(len(y)), n_estimators=2, min_child_weight=0)
    assert time.process_time() - start < 5  # All pairs would take minutes.
    assert np.diff(model.predict([[-2, 0, 0], [2, 0, 0]])) > 0


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("absolute_error", [1, np.inf], "finite, but row 1"),
        ("huber", [1, -np.inf], "finite, but row 1"),
        ("quantile", [1, np.inf], "finite, but row 1"),
        (objectives.Quantile([0.1, 0.9]), [[1, 2], [3, 4]], "one label column"),
        ("squared_log_error", [1, -0.5], "not negative, but row 1"),
        ("poisson", [1, -1], "not negative, but row 1"),
        ("tweedie", [1, -1], "not negative, but row 1"),
        (objectives.Tweedie(2), [1, 0], "above 0, but row 1"),
        ("gamma", [1, 0], "above 0, but row 1"),
        ("hinge", [1, -1], "0 or 1, but row 1"),
        ("softmax", [1, -1], "whole numbers.*row 1"),
        ("lambdarank", [1, 32], "exponential gain.*row 1"),
        (objectives.LambdaRank("map"), [1, -1], "not negative, but row 1"),
        ("pairwise", [[1, 2], [3, 4]], "one label column"),
        ("cox", [[1, 1], [2, 2]], "event of 0 or 1, but row 1"),
        ("cox", [[1, 1], [-2, 0]], "time of at least 0.*row 1"),
        ("cox", [-1, -2], "every row of y is censored"),
        ("cox", [[1, 1, 1], [2, 1, 1]], "two columns"),
        ("aft", [1, 0], "above 0.*row 1"),
        ("aft", [[1, 2], [3, 1]], "lower <= upper.*row 1"),
        ("aft", [[1, 2], [np.inf, np.inf]], "row 1"),
    ],
)
def test_labels_outside_the_domain_are_refused(name, y, message):
    with pytest.raises(ValueError, match=message):
        fit(name, [[0], [1]], y, qid=[0, 0])


def test_ranking_needs_queries_of_one_weight():
    with pytest.raises(ValueError, match="pass qid="):
        fit("lambdarank", [[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="rows 0 and 2 have the same qid"):
        fit("pairwise", [[0], [1], [2]], [0, 1, 1], [1, 5, 2], qid=["a", "b", "a"])


@pytest.mark.parametrize(
    ("cls", "settings", "error", "message"),
    [
        (objectives.Huber, {"delta": 0}, ValueError, "delta must be above 0"),
        (objectives.Huber, {"delta": "1"}, TypeError, "delta must be a number"),
        (objectives.Quantile, {"quantiles": 90}, ValueError, "above 0 and below 1"),
        (objectives.Quantile, {"quantiles": []}, ValueError, "above 0 and below 1"),
        (objectives.Quantile, {"quantiles": [0.9, 0.1]}, ValueError, "rising order"),
        (objectives.Quantile, {"quantiles": [[0.1, 0.9]]}, TypeError, "must be a number"),
        (objectives.Tweedie, {"power": np.nan}, ValueError, "power must be finite"),
        (objectives.Softmax, {"n_classes": 1}, ValueError, "at least 2"),
        (objectives.LambdaRank, {"metric": "ndgc"}, ValueError, "did you mean 'ndcg'"),
        (objectives.LambdaRank, {"top": 2.5}, TypeError, "top must be an integer"),
        (objectives.Pairwise, {"normalize": "no"}, TypeError, "True or False"),
        (objectives.AFT, {"distribution": "weibull"}, ValueError, "choose from 'normal'"),
        (objectives.AFT, {"scale": np.inf}, ValueError, "scale must be finite"),
    ],
)
def test_bad_settings_are_refused(cls, settings, error, message):
    with pytest.raises(error, match=message):
        cls(**settings)
