"""A loss or gradient of the wrong sign is refused, and sound ones of any shape are not."""

import numpy as np
import pytest
from scipy import special, stats

from custom_losses import gamma, logistic, normal, pinball, poisson
from rboost import Booster, Objective, check_objective

X = np.random.default_rng(0).uniform(size=(200, 1))
AMOUNTS = 1000 + 100 * X[:, 0]
CLASSES = 1.0 * (X[:, 0] > 0.9)
SIGNS = np.sign(X[:, 0] - 0.5)


def negated(loss, **options):
    return Objective(loss=lambda y, raw: -loss(y, raw), **options)


def bernoulli(y, raw, clip=0):
    p = np.clip(special.expit(raw), clip, 1 - clip)
    return y * np.log(p) + (1 - y) * np.log(1 - p)


def categorical(y, raw):
    return special.log_softmax(raw, axis=1)[np.arange(len(y)), y.astype(int)]


def pairwise(y, raw):
    pulls = (y[:, None] > y) * special.expit(raw - raw[:, None])
    return pulls.sum(axis=0) - pulls.sum(axis=1), 1.0


@pytest.mark.parametrize(
    ("objective", "y"),
    [
        (Objective(loss=lambda y, raw: stats.norm.logpdf(y, raw)), AMOUNTS),
        (Objective(loss=lambda y, raw: stats.norm.logpdf(y, raw)), 1e-6 * AMOUNTS),
        (negated(pinball), 1e4 * AMOUNTS),
        (negated(poisson), AMOUNTS),
        (negated(gamma, link="log"), AMOUNTS),
        (negated(normal, n_outputs=2, link=["identity", "log"]), AMOUNTS),
        (Objective(loss=bernoulli), CLASSES),
        (Objective(loss=lambda y, raw: bernoulli(y, raw, 1e-7), link="logit"), CLASSES),
        (Objective(loss=categorical, n_outputs=2, link="softmax"), CLASSES),
        # The fit would be right, but early stopping would keep its worst round.
        (Objective(bernoulli, lambda y, raw: (special.expit(raw) - y, 0.25)), CLASSES),
    ],
)
def test_a_loss_to_maximise_is_refused(objective, y):
    with pytest.raises(ValueError, match=r"the loss .* wrong sign.*negate a log-likelihood"):
        Booster(objective=objective).fit(X, y)


@pytest.mark.parametrize(
    ("objective", "y", "which"),
    [
        (lambda y, raw: (y - raw, 1), AMOUNTS, ""),
        (lambda y, raw: (y - raw, -1), SIGNS, ""),
        (lambda y, raw: (np.sign(y - raw), 0), AMOUNTS, ""),
        (lambda y, raw: (y - np.exp(raw), np.exp(raw)), AMOUNTS, ""),
        (lambda y, raw: (np.float32(y - special.expit(raw)), 0.25), CLASSES, ""),
        (lambda y, raw: ((raw - y) * [1, -1], 1), np.c_[AMOUNTS, SIGNS], " of output 1"),
    ],
)
def test_a_gradient_of_the_wrong_sign_is_refused(objective, y, which):
    with pytest.raises(ValueError, match=f"the gradient .* wrong sign.*scores{which} go up"):
        Booster(objective=objective).fit(X, y)


@pytest.mark.parametrize("gradient", [None, lambda y, raw: (y - np.exp(raw), -np.exp(raw))])
def test_check_objective_refuses_a_loss_to_maximise(gradient):
    with pytest.raises(ValueError, match="negate a log-likelihood"):
        check_objective(negated(poisson, gradient=gradient, link="log"), AMOUNTS)


@pytest.mark.parametrize(
    ("objective", "y"),
    [
        (Objective(loss=lambda y, raw: np.clip(1 - y * raw, 0, 1)), SIGNS),
        (Objective(loss=lambda y, raw: np.clip(1 - y * raw, 0, 1), link="logit"), SIGNS),
        (Objective(loss=lambda y, raw: -np.exp(-((y - raw) ** 2) / 1e6)), 2000 * SIGNS),
        (Objective(loss=lambda y, raw: np.log1p((y - raw) ** 2)), 1e9 * SIGNS),
        (Objective(loss=lambda y, raw: -y * raw), CLASSES),
        (Objective(loss=lambda y, raw: -y * np.tanh(raw)), SIGNS),
        (Objective(loss=lambda y, raw: special.entr(special.expit([raw, -raw])).sum(0)), SIGNS),
        (Objective(loss=logistic, link="logit"), 0 * CLASSES),
        (Objective(loss=lambda y, raw: 0 * raw), AMOUNTS),
        (pairwise, AMOUNTS),
    ],
)
def test_a_sound_loss_of_an_odd_shape_is_accepted(objective, y):
    assert np.isfinite(Booster(objective=objective, n_estimators=0).fit(X, y).base_score_)


@pytest.mark.parametrize("gradient", [lambda y, raw: (raw - y, 1), pairwise])
def test_a_sound_gradient_gets_few_calls_and_no_far_scores(gradient):
    seen = []

    def watched(y, raw):
        seen.append(np.abs(raw).max())
        return gradient(y, raw)

    Booster(objective=watched, n_estimators=0, base_score=0).fit(X, AMOUNTS)
    assert len(seen) <= 3
    assert max(seen) < 10
