"""Starts, gradients, hessians and leaves, against the losses themselves."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest
import xgboost
from scipy import optimize, special

import losses
import rboost
from rboost import objectives

N_ROWS = 120


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    margin: np.ndarray
    qid: np.ndarray | None = None

    def fit(self, objective, **params):
        model = rboost.Booster(objective=objective, n_estimators=1, learning_rate=1, **params)
        return model.fit(self.X, self.y, self.weights, base_margin=self.margin, qid=self.qid)

    def leaves(self, objective):
        """Each leaf's rows, step and hessian, in one uncapped tree grown at the margins."""
        model = self.fit(
            objective, base_score=0, max_delta_step=0, min_child_weight=1e-3, reg_lambda=0
        )
        nodes, tree = model.apply(self.X)[:, 0], model.trees_[0]
        assert len(set(nodes)) > 3
        return [(nodes == node, tree.value[node], tree.cover[node]) for node in set(nodes)]

    def derivatives(self, per_row, rows):
        """The slope and curvature of the total loss as `rows` move together."""
        step = 1e-4
        below, at, above = (per_row(self.margin + move * rows) for move in (-step, 0, step))
        slope = np.sum(self.weights * (above - below)) / (2 * step)
        return slope, np.sum(self.weights * (above - 2 * at + below)) / step**2


def problem(labels, rng):
    X = rng.integers(8, size=(N_ROWS, 1)).astype(float)
    y = labels(np.sin(X[:, 0]), rng)
    return Problem(X, y, rng.uniform(0.5, 2, N_ROWS), rng.normal(0, 0.6, N_ROWS))


def assert_least(total, found):
    best = optimize.minimize_scalar(total, bounds=(-5, 5), options={"xatol": 1e-10})
    assert total(found) <= best.fun + 1e-11 * abs(best.fun)


@pytest.mark.parametrize("has_margin", [False, True])
@pytest.mark.parametrize("loss", losses.POINTWISE, ids=str)
def test_the_start_has_the_least_loss(loss, has_margin, rng):
    data = problem(loss.labels, rng)
    margin, data.margin = data.margin * has_margin, data.margin if has_margin else None
    start = data.fit(loss.objective).base_score_
    assert_least(lambda c: data.weights @ loss.per_row(data.y, margin + c), start)


@pytest.mark.parametrize("loss", losses.SMOOTH, ids=str)
def test_a_leaf_takes_newtons_step(loss, rng):
    data = problem(loss.labels, rng)
    for rows, step, hessian in data.leaves(loss.objective):
        slope, curvature = data.derivatives(lambda raw: loss.per_row(data.y, raw), rows)
        assert (-step * hessian, hessian) == pytest.approx((slope, curvature), rel=1e-5)


@pytest.mark.parametrize("loss", losses.REFITTED, ids=str)
def test_a_refitted_leaf_has_the_least_loss(loss, rng):
    data = problem(loss.labels, rng)
    for rows, step, _ in data.leaves(loss.objective):
        weights, y, raw = data.weights[rows], data.y[rows], data.margin[rows]
        assert_least(lambda c, w=weights, y=y, raw=raw: w @ loss.per_row(y, raw + c), step)


@pytest.mark.parametrize("loss", losses.REFITTED[1:], ids=str)
def test_a_refitted_tree_is_split_on_the_slope(loss, rng):
    data = problem(loss.labels, rng)
    model = data.fit(loss.objective, base_score=0, max_depth=1, reg_lambda=0)
    left = data.X[:, 0] < model.trees_[0].threshold[0]

    def score(rows):
        slope = data.derivatives(lambda raw: loss.per_row(data.y, raw), rows)[0]
        return slope**2 / data.weights[rows].sum()

    gain = (score(left) + score(~left) - score(left | ~left)) / 2
    assert model.trees_[0].gain[0] == pytest.approx(gain, rel=1e-5)


def test_absolute_error_is_split_on_its_rounded_slope(rng):
    data = problem(losses.real, rng)
    data.weights = None
    model = data.fit("absolute_error", base_score=0, max_depth=1, reg_lambda=0)
    left = data.X[:, 0] < model.trees_[0].threshold[0]
    excess = data.margin - data.y
    width = np.median(np.abs(excess)) / 2
    g, h = excess / np.hypot(width, excess), width / np.hypot(width, excess)
    scores = [g[rows].sum() ** 2 / h[rows].sum() for rows in (left, ~left, left | ~left)]
    gain = (scores[0] + scores[1] - scores[2]) / 2
    assert model.trees_[0].gain[0] == pytest.approx(gain / h.mean())


def test_hinge_follows_its_slope(rng):
    data = problem(losses.binary, rng)
    for rows, step, hessian in data.leaves("hinge"):
        slope, _ = data.derivatives(lambda raw: losses.HINGE.per_row(data.y, raw), rows)
        assert -step * hessian == pytest.approx(slope)


def test_squared_log_error_takes_the_gauss_newton_step(rng):
    data = problem(losses.counts, rng)
    for rows, step, _ in data.leaves("squared_log_error"):
        slope, _ = data.derivatives(lambda raw: losses.SQUARED_LOG.per_row(data.y, raw), rows)
        hessian = data.weights[rows] @ (1 + np.exp(-data.margin[rows])) ** -2
        assert step == pytest.approx(-slope / hessian)


def test_cox_follows_its_slope_and_bounds_its_curvature(rng):
    data = problem(losses.events, rng)
    for rows, step, hessian in data.leaves("cox"):
        slope, curvature = data.derivatives(lambda raw: losses.cox(data.y, raw, data.weights), rows)
        assert -step * hessian == pytest.approx(slope)
        assert curvature < hessian < 2 * curvature


def rank_metric(objective, labels):
    if objective.metric == "map":
        relevant = labels > 0
        return np.mean((np.cumsum(relevant) / np.arange(1, len(labels) + 1))[relevant])
    gains = labels if objective.gain == "linear" else 2**labels - 1
    discounts = 1 / np.log2(np.arange(len(labels)) + 2)
    return gains @ discounts / (np.sort(gains)[::-1] * discounts)[: objective.top].sum()


@pytest.mark.parametrize(
    "objective",
    [
        objectives.Pairwise(normalize=False),
        objectives.LambdaRank(normalize=False),
        objectives.LambdaRank(gain="linear", top=3, normalize=False),
        objectives.LambdaRank("map", normalize=False),
    ],
    ids=repr,
)
def test_ranking_follows_the_slope_of_its_pairs(objective, rng):
    data = problem(losses.grades, rng)
    data.qid = rng.integers(10, size=N_ROWS)
    data.weights = rng.uniform(0.5, 2, 10)[data.qid]
    stakes = np.zeros((N_ROWS, N_ROWS))  # The better row, then the worse.
    worth = np.sign(data.y) if objective._metric == "map" else data.y
    for query in range(10):
        order = [row for row in np.argsort(-data.margin) if data.qid[row] == query]
        for i, j in combinations(range(len(order)), 2):
            if i < objective.top and worth[order[i]] != worth[order[j]]:
                labels, swapped = data.y[order], data.y[order]
                swapped[[i, j]] = swapped[[j, i]]
                pair = tuple(sorted((order[i], order[j]), key=lambda row: -worth[row]))
                stakes[pair] = objective.name == "pairwise" or abs(
                    rank_metric(objective, swapped) - rank_metric(objective, labels)
                )

    def per_row(raw):
        return (stakes * np.logaddexp(0, raw - raw[:, None])).sum(axis=1)

    for rows, step, hessian in data.leaves(objective):
        assert -step * hessian == pytest.approx(data.derivatives(per_row, rows)[0])
        each = (data.derivatives(per_row, row)[1] for row in np.eye(N_ROWS)[rows])
        assert hessian == pytest.approx(2 * sum(each), rel=1e-4)


@pytest.mark.parametrize("distribution", losses.NOISES)
@pytest.mark.parametrize("bounds", [(1, 1), (1, np.inf), (0, 1), (1, 1.5), (1, 1 + 1e-8)])
@pytest.mark.parametrize("z", [-60, -29, -8, 8, 29, 60])
def test_aft_is_accurate_in_the_tails(distribution, bounds, z):
    y = np.array([bounds], dtype=float)
    params = {"n_estimators": 1, "base_score": -z, "max_delta_step": 0, "min_child_weight": 0}
    model = rboost.Booster(objective=objectives.AFT(distribution), **params)
    tree = model.fit([[0.0]], y).trees_[0]
    slope = -tree.value[0] / model.learning_rate * (tree.cover[0] + model.reg_lambda)
    exact = np.ones((1, 2)) if 0 < bounds[1] - bounds[0] < 1e-6 else y
    above, below = (losses.aft(exact, step - z, distribution, 1)[0] for step in (1e-4, -1e-4))
    assert slope == pytest.approx((above - below) / 2e-4, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("n_rows", [1, 2, 5, 10, 40, 333])
def test_weighted_quantiles_are_those_of_repeated_rows(n_rows, rng):
    y, repeats = rng.integers(30, size=n_rows), rng.integers(1, 4, n_rows)
    repeats[0] *= n_rows
    quantiles = np.arange(1, 20) / 20
    model = rboost.Booster(objective=objectives.Quantile(quantiles), n_estimators=0)
    rows = np.sort(np.repeat(y, repeats))
    places = np.arange(1, 20) * len(rows)
    expected = (rows[(places - 1) // 20] + rows[places // 20]) / 2
    for weights in (repeats, repeats / 10):
        assert list(model.fit(np.zeros((n_rows, 1)), y, weights).base_score_) == list(expected)


@pytest.mark.parametrize(
    ("spec", "theirs", "labels"),
    [
        (
            {"name": "pseudo_huber", "delta": 2},
            {"objective": "reg:pseudohubererror", "huber_slope": 2},
            losses.real,
        ),
        (
            {"name": "unlinked_squared_log_error"},
            {"objective": "reg:squaredlogerror"},
            losses.counts,
        ),
        ({"name": "poisson", "hessian_shift": 0.7}, {"objective": "count:poisson"}, losses.counts),
        (
            {"name": "softmax", "hessian_factor": 2},
            {"objective": "multi:softprob", "num_class": 3},
            losses.grades,
        ),
    ],
)
def test_xgboosts_conventions_give_its_step(spec, theirs, labels, rng):
    class Spec(objectives.SquaredError):
        def _to_dict(self):
            return spec

    data = problem(labels, rng)
    data.margin = rng.uniform(-0.5, 0.5, (N_ROWS, theirs.get("num_class", 1))).squeeze()
    shared = {"max_depth": 1, "max_delta_step": 0.7}
    matrix = xgboost.DMatrix(data.X, data.y, weight=data.weights, base_margin=data.margin)
    model = xgboost.train(theirs | shared | {"eta": 1, "nthread": 1}, matrix, 1)
    found = data.fit(Spec(), base_score=0, **shared).predict(data.X, raw=True) + data.margin
    np.testing.assert_allclose(found, model.predict(matrix, output_margin=True), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 10, 60])
@pytest.mark.parametrize(("confidence", "bias"), [(8, 0), (24, 0), (8, 300)])
def test_the_softmax_start_balances_the_classes_under_confident_margins(
    n_classes, confidence, bias, rng
):
    guesses, weights = np.arange(1200) % n_classes, rng.uniform(0, 2, 1200)
    y = np.where(np.arange(1200) < 30, 0, guesses)
    margin = rng.normal(size=(1200, n_classes)) + bias * np.arange(n_classes) / n_classes
    margin += confidence * np.eye(n_classes)[guesses]
    model = rboost.Booster(objective="softmax", n_estimators=0)
    start = model.fit(np.zeros((1200, 1)), y, weights, base_margin=margin).base_score_
    totals = weights @ special.softmax(margin + start, axis=1)
    np.testing.assert_allclose(totals, np.bincount(y, weights), rtol=1e-9)


def test_the_quantiles_of_more_rows_than_one_task_selects_from(rng):
    y, weights = rng.normal(size=400_000).round(3), rng.integers(3, size=400_000)
    model = rboost.Booster(objective=objectives.Quantile([0.01, 0.5, 0.8]), n_estimators=0)
    start = model.fit(np.zeros((len(y), 1)), y, weights).base_score_
    expected = np.quantile(y.repeat(weights), [0.01, 0.5, 0.8], method="averaged_inverted_cdf")
    np.testing.assert_allclose(start, expected, rtol=1e-15)


def test_a_row_with_next_to_no_exposure_leaves_the_start_alone():
    model = rboost.Booster(objective="poisson", n_estimators=1)
    model.fit(np.zeros((3, 1)), [0, 2, 4], base_margin=[-1e9, 0, 0])
    assert model.base_score_ == pytest.approx(np.log(3), rel=1e-10)


def test_pairs_far_below_the_best_score_keep_their_odds():
    model = rboost.Booster(
        objective=objectives.Pairwise(normalize=False),
        n_estimators=1,
        learning_rate=1,
        reg_lambda=0,
        min_child_weight=0,
    )
    X = np.arange(3.0)[:, None]
    model.fit(X, [2, 1, 0], qid=[0, 0, 0], base_margin=[5000, 2, 0])
    step = 1 / (2 * special.expit(2))  # −g / h of the one pair that is in doubt.
    np.testing.assert_allclose(model.predict(X[1:]), [step, -step])
