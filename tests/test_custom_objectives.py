"""Losses written in Python, against built-ins, closed forms and the truth behind generated data."""

import numpy as np
import pytest
from scipy import optimize, special

from custom_losses import (
    N_TRAIN,
    absolute,
    gamma,
    held_out,
    huber,
    logistic,
    normal,
    pinball,
    poisson,
    smooth_problem,
    squared,
)
from rboost import Booster, Objective, objectives


@pytest.fixture(scope="module")
def problem():
    return smooth_problem()


def deviance(loss):
    return lambda y, mean: loss(y, np.log(mean)) - loss(y, np.log(np.maximum(y, 1e-300)))


def heavy_tailed(signal, rng):
    return 1000 + signal + 0.3 * rng.standard_t(3, len(signal))


# The built-in, the loss for labels of a scale, its link, the labels, and the score of a prediction.
TWINS = {
    "absolute": ("absolute_error", lambda s: absolute, "identity", heavy_tailed, absolute),
    "pinball": (objectives.Quantile(0.9), lambda s: pinball, "identity", heavy_tailed, pinball),
    "huber": (
        objectives.Huber(0.3),
        lambda s: huber(0.3 * s),
        "identity",
        heavy_tailed,
        huber(0.3),
    ),
    "poisson": (
        "poisson",
        lambda s: poisson,
        "log",
        lambda f, rng: rng.poisson(np.exp(f)),
        deviance(poisson),
    ),
    "gamma": (
        "gamma",
        lambda s: gamma,
        "log",
        lambda f, rng: rng.gamma(2, np.exp(f)),
        deviance(gamma),
    ),
}


@pytest.mark.parametrize("scale", [1, 1e6, 1e-6])
@pytest.mark.parametrize("name", TWINS)
def test_a_loss_alone_matches_its_builtin_at_any_scale(problem, rng, name, scale):
    builtin, make_loss, link, draw, score = TWINS[name]
    X, signal = problem
    y = draw(signal, rng)
    custom = held_out(Objective(loss=make_loss(scale), link=link), X, y * scale) / scale
    assert (
        score(y[N_TRAIN:], custom).mean()
        < 1.02 * score(y[N_TRAIN:], held_out(builtin, X, y)).mean()
    )


def test_a_logistic_loss_matches_its_builtin(problem, rng):
    X, signal = problem
    y = rng.random(len(X)) < special.expit(2 * signal)
    losses = [
        logistic(y[N_TRAIN:], special.logit(held_out(objective, X, y))).mean()
        for objective in (Objective(loss=logistic, link="logit"), "logistic")
    ]
    assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_a_constant_factor_in_the_loss_changes_nothing(problem, factor):
    X, y = problem
    objective = Objective(gradient=lambda y, raw: (factor * (raw - y), factor))
    expected = held_out("squared_error", X, y, gamma=0.5, min_child_weight=20)
    np.testing.assert_allclose(
        held_out(objective, X, y, gamma=0.5, min_child_weight=20), expected, atol=1e-9
    )


@pytest.mark.parametrize(
    ("loss", "link"),
    [
        (pinball, "identity"),
        (huber(1), "identity"),
        (poisson, "log"),
        (poisson, "identity"),
        (gamma, "log"),
    ],
)
def test_the_start_has_the_least_weighted_loss(rng, loss, link):
    y, weights, margin = rng.gamma(2, 500, 400), rng.random(400), rng.normal(size=400)
    model = Booster(objective=Objective(loss=loss, link=link), n_estimators=1)
    start = model.fit(np.zeros((400, 1)), y, weights, base_margin=margin).base_score_

    def total(constant):
        return weights @ loss(y, constant + margin)

    best = optimize.minimize_scalar(total, bounds=(0, 20 if loss in (poisson, gamma) else 5000))
    assert total(start) <= best.fun + 1e-6 * abs(best.fun)


@pytest.mark.parametrize("offset", [1e7, 1e12])
@pytest.mark.parametrize(
    "objective",
    [
        squared,
        Objective(gradient=squared),
        Objective(loss=lambda y, raw: (y - raw) ** 2),
        Objective(loss=lambda y, raw: np.log(np.cosh(y - raw))),
    ],
)
def test_a_huge_offset_in_the_labels_only_moves_the_start(problem, objective, offset):
    X, y = problem[0], np.round(problem[1] * 1024) / 1024
    shifted = held_out(objective, X, offset + y, n_estimators=5) - offset
    np.testing.assert_allclose(shifted, held_out(objective, X, y, n_estimators=5), atol=1e-3)


def test_rounding_in_a_straight_loss_is_not_taken_for_curvature(problem):
    def multiplied_out(y, raw):
        return np.maximum(0.9 * y - 0.9 * raw, 0.1 * raw - 0.1 * y)

    X, y = problem[0], 1e9 + 1000 * problem[1]
    errors = [
        pinball(y[N_TRAIN:], held_out(Objective(loss=loss), X, y, n_estimators=20)).mean()
        for loss in (multiplied_out, pinball)
    ]
    assert errors[0] < 1.05 * errors[1]


def test_a_start_is_found_behind_a_huge_margin(rng):
    X, margin = rng.random((500, 1)), rng.normal(size=500)
    starts = [
        Booster(objective="logistic", n_estimators=1)
        .fit(X, X[:, 0] > 0.5, base_margin=margin + shift)
        .base_score_
        for shift in (0, -300)
    ]
    assert starts[1] == pytest.approx(starts[0] + 300)


def test_a_loss_with_no_slope_far_from_the_labels_still_starts_among_them(problem, rng):
    X, signal = problem
    tukey = Objective(loss=lambda y, raw: 1 - np.maximum(0, 1 - ((y - raw) / 3) ** 2) ** 3)
    assert (
        np.abs(held_out(tukey, X, heavy_tailed(signal, rng)) - 1000 - signal[N_TRAIN:]).mean() < 0.1
    )


def test_negative_curvature_still_descends(problem, rng):
    X, signal = problem

    def cauchy(y, raw):
        r = raw - y
        return r / (0.04 + r**2), (0.04 - r**2) / (0.04 + r**2) ** 2

    y = signal + 0.2 * rng.standard_cauchy(len(X))
    assert np.abs(held_out(cauchy, X, y) - signal[N_TRAIN:]).mean() < 0.1


def test_a_callable_with_no_curvature_reaches_distant_labels(problem):
    X, signal = problem
    predictions = held_out(lambda y, raw: (np.sign(raw - y), 0.0), X, 1000 + 500 * signal)
    assert np.abs(predictions - 1000 - 500 * signal[N_TRAIN:]).mean() < 25


@pytest.mark.parametrize(
    "objective", [Objective(loss=poisson), lambda y, raw: (np.exp(raw) - y, np.exp(raw))]
)
def test_a_rare_segment_is_not_overshot(rng, objective):
    rare = np.arange(20_000) < 20
    y = rng.poisson(np.where(rare, 200, 0.1))
    stages = list(Booster(objective=objective).fit(rare[:, None], y).staged_predict([[1]]))
    assert np.exp(np.max(stages)) < 300
    assert np.exp(stages[-1][0]) == pytest.approx(y[rare].mean(), rel=0.05)


def test_log_cosh_is_near_squared_error_on_large_labels(problem, rng):
    def log_cosh(y, raw):
        slope = np.tanh(raw - y)
        return slope, 1 - slope**2

    X, signal = problem
    y = 30 * signal + 5 * rng.normal(size=len(X))
    errors = [
        np.std(held_out(objective, X, y) - y[N_TRAIN:]) for objective in (log_cosh, "squared_error")
    ]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("scale", [1, 1e6, 1e-6])
def test_mean_and_spread(problem, rng, scale):
    X, mean = problem
    spread = 0.3 * np.exp(X[:, 2])
    y = scale * rng.normal(mean, spread)
    objective = Objective(loss=normal, n_outputs=2, link=["identity", "log"])
    start = Booster(objective=objective, n_estimators=0).fit(X, y).base_score_
    np.testing.assert_allclose([start[0], np.exp(start[1])], [y.mean(), y.std()], atol=1e-5 * scale)
    model = Booster(objective=objective, max_depth=3, early_stopping_rounds=10)
    model.fit(X[:N_TRAIN], y[:N_TRAIN], eval_set=[(X[N_TRAIN:], y[N_TRAIN:])])
    predictions = model.predict(X[N_TRAIN:]) / scale
    assert np.abs(predictions[:, 0] - mean[N_TRAIN:]).mean() < 0.08
    assert np.abs(np.log(predictions[:, 1] / spread[N_TRAIN:])).mean() < 0.15


def test_a_custom_softmax_matches_the_builtin(problem, rng):
    X, signal = problem
    y = np.digitize(signal + 0.4 * rng.normal(size=len(X)), [-0.5, 0.8])

    def loss(y, raw):
        return special.logsumexp(raw, axis=1) - raw[np.arange(len(y)), y.astype(int)]

    custom = held_out(Objective(loss=loss, n_outputs=3, link="softmax"), X, y, n_estimators=40)
    np.testing.assert_allclose(custom.sum(axis=1), 1)
    builtin = held_out("softmax", X, y, n_estimators=60)
    assert (
        loss(y[N_TRAIN:], np.log(custom)).mean() < 1.02 * loss(y[N_TRAIN:], np.log(builtin)).mean()
    )


def test_integer_weights_are_repeated_rows_under_a_v_shaped_loss(rng):
    X = rng.normal(size=(301, 2))
    y, counts = X[:, 0] + rng.normal(size=301), np.where(X[:, 0] > 1, 5, 1)
    model = Booster(objective=Objective(loss=lambda y, raw: np.abs(y - raw)), n_estimators=3)
    weighted = model.fit(X, y, counts).predict(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-12)


def test_a_row_of_weight_0_may_have_any_loss(rng):
    X = rng.normal(size=(300, 2))
    y = np.where(np.arange(300) < 3, 0, 100 + X[:, 0] + rng.normal(size=300))
    model = Booster(objective=Objective(loss=lambda y, raw: np.abs(y - raw) / y), n_estimators=3)
    weighted = model.fit(X, y, y > 0).predict(X)
    np.testing.assert_allclose(weighted, model.fit(X[3:], y[3:]).predict(X), atol=1e-12)


@pytest.mark.parametrize("share", [0.2, 0.02])
@pytest.mark.parametrize(
    ("objective", "quantile"),
    [
        (Objective(loss=pinball), 0.9),
        (Objective(loss=absolute), 0.5),
        (lambda y, raw: (np.where(y > raw, -0.9, 0.1), 0), 0.9),
        (lambda y, raw: (np.where(y >= raw, -0.9, 0.1), 0), 0.9),
        (lambda y, raw: (np.sign(raw - y), 0), 0.5),
    ],
)
def test_labels_that_are_mostly_zero_do_not_stall_a_kinked_loss(rng, objective, quantile, share):
    claims = np.arange(2000) < share * 2000
    y = claims * rng.gamma(20, 50, 2000)
    model = Booster(objective=objective, n_estimators=20, learning_rate=0.5).fit(claims[:, None], y)
    assert np.mean(y <= model.base_score_ + 0.1) == pytest.approx(max(quantile, 1 - share), 0.01)
    expected = [0, np.quantile(y[claims], quantile)]
    np.testing.assert_allclose(model.predict([[0], [1]]), expected, rtol=0.05, atol=1)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_loss_with_rounding_noise_starts_at_its_minimum(rng, link):
    def negative_binomial(y, raw):
        mean, size = np.exp(raw.T)
        choices = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
        return -choices - size * np.log(size / (size + mean)) - y * np.log(mean / (size + mean))

    y = rng.negative_binomial(3, 3e-6, 2000)
    objective = Objective(loss=negative_binomial, n_outputs=2, link=link)
    start = Booster(objective=objective, n_estimators=0).fit(y[:, None], y).base_score_
    np.testing.assert_allclose(np.exp(start), [1e6, 3], rtol=0.1)


@pytest.mark.parametrize(("scale", "margin"), [(1e-8, 0), (1, -300), (1e8, 50)])
def test_a_start_is_found_far_from_where_the_loss_has_a_slope(rng, scale, margin):
    y = scale * rng.gamma(2, size=300)
    objective = Objective(loss=lambda y, raw: (y - np.exp(raw)) ** 2, link="log")
    model = Booster(objective=objective, n_estimators=0)
    model.fit(y[:, None], y, base_margin=np.full(300, margin))
    assert model.base_score_ + margin == pytest.approx(np.log(y.mean()))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_weighted_loss_that_ignores_a_constant_starts_at_0(problem, rng, dtype):
    def variance(y, raw):
        errors = (raw - y).astype(dtype)
        return errors - errors.mean(), 1

    X, y = problem
    model = Booster(objective=variance, n_estimators=30).fit(X, y, rng.uniform(0.2, 3, len(y)))
    assert model.base_score_ == 0
    assert np.std(model.predict(X) - y) < 0.1 * np.std(y)


def test_gradients_that_cancel_by_chance_still_get_the_weighted_start():
    y = np.array([-50.0, 50.0])
    model = Booster(objective=lambda y, raw: (np.sign(raw - y), 0), n_estimators=0)
    assert model.fit(y[:, None], y, [1, 3]).base_score_ == pytest.approx(50)


def test_each_output_starts_among_its_own_labels(rng):
    y = rng.normal([100, -50], 0.1, (300, 2))
    objective = Objective(loss=lambda y, raw: -np.exp(-((y - raw) ** 2)), n_outputs=2)
    start = Booster(objective=objective, n_estimators=0).fit(y, y).base_score_
    np.testing.assert_allclose(start, [100, -50], atol=0.03)


def test_curvature_that_a_few_rows_hold_does_not_slow_the_fit(problem, rng):
    def pseudo_huber(y, raw):
        root = np.hypot(1, raw - y)
        return (raw - y) / root, root**-3

    X, signal = problem
    y = 1e5 * heavy_tailed(signal, rng)
    errors = [
        absolute(y[N_TRAIN:], held_out(objective, X, y, n_estimators=40)).mean()
        for objective in (Objective(gradient=pseudo_huber), "absolute_error")
    ]
    assert errors[0] < 1.05 * errors[1]


def test_a_gradient_that_is_undefined_at_0_finds_its_start(rng):
    y = rng.gamma(2, 100, 300)
    model = Booster(objective=lambda y, raw: (1 - y / raw, y / raw**2), n_estimators=0)
    assert model.fit(y[:, None], y).base_score_ == pytest.approx(y.mean())


def test_outputs_in_very_different_units_are_all_learned(problem):
    X, signal = problem
    y = signal[:, None] * [1e6, 1e-6]
    objective = Objective(loss=lambda y, raw: (y - raw) ** 2, n_outputs=2)
    expected = held_out("squared_error", X, y, n_estimators=5)
    np.testing.assert_allclose(held_out(objective, X, y, n_estimators=5), expected, rtol=1e-4)


@pytest.mark.parametrize("of_error", [np.sqrt, np.log1p, lambda error: np.log1p(error**2)])
def test_a_concave_loss_learns_the_signal(problem, rng, of_error):
    X, signal = problem
    y = 300 * (signal + rng.normal(0, 0.1, len(signal)))
    found = held_out(
        Objective(loss=lambda y, raw: of_error(np.abs(y - raw))), X, y, n_estimators=50
    )
    assert np.abs(found / 300 - signal[N_TRAIN:]).mean() < 0.15 * np.abs(signal).mean()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("loss", "link", "function"), [(logistic, "logit", special.logit), (poisson, "log", np.log)]
)
def test_the_start_of_a_loss_alone_takes_few_calls(loss, link, function, seed):
    y, calls = np.random.default_rng(seed).random(2000) < 0.3, []

    def counted(y_true, raw):
        calls.append(None)
        return loss(y_true, raw)

    model = Booster(objective=Objective(loss=counted, link=link), n_estimators=0)
    assert model.fit(y[:, None], y).base_score_ == pytest.approx(function(y.mean()), abs=1e-7)
    assert len(calls) < 50  # One search that bisects to the last bit takes about 60.


def expected_cost(y, raw):
    return np.where(y == 1, special.expit(-raw), special.expit(raw))


def expected_error(y, raw):
    return 1 - special.softmax(raw, axis=1)[np.arange(len(y)), y.astype(int)]


def test_only_the_output_that_has_levelled_off_starts_at_zero(problem):
    def loss(y, raw):
        return expected_cost(y[:, 0], raw[:, 0]) + (raw[:, 1] - y[:, 1]) ** 2

    X = problem[0][:500]
    y = np.c_[X[:, 0] > 0.5, 7 + X[:, 1]]
    model = Booster(objective=Objective(loss=loss, n_outputs=2), n_estimators=3).fit(X, y)
    assert model.base_score_ == pytest.approx([0, y[:, 1].mean()])
    assert np.mean((model.predict(X)[:, 0] > 0) == y[:, 0]) > 0.99


def dice(y, raw):
    p = special.expit(raw)
    overlap, total = p @ y, p.sum() + y.sum()
    return 2 * (overlap - y * total) / total**2 * p * (1 - p), 0


@pytest.mark.parametrize("cut", [-0.5, 0.5])
@pytest.mark.parametrize(
    "objective",
    [
        Objective(loss=expected_cost),
        Objective(loss=expected_cost, link="logit"),
        Objective(loss=expected_error, link="softmax", n_outputs=2),
        Objective(gradient=dice, link="logit"),
    ],
)
def test_a_bounded_loss_does_not_start_where_it_has_levelled_off(problem, objective, cut):
    X = problem[0][:500]
    y = X[:, 0] > cut
    model = Booster(objective=objective, n_estimators=3).fit(X, y)
    raw = model.predict(X, raw=True)
    assert not np.any(model.base_score_)
    assert np.mean(((raw if raw.ndim == 1 else raw[:, 1] - raw[:, 0]) > 0) == y) > 0.99
