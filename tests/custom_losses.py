"""Losses as a user would write them, and a problem to try them on."""

import numpy as np
from scipy import special

from rboost import Booster

N_TRAIN = 3000


def smooth_problem():
    """Features, and a smooth signal of them."""
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (2 * N_TRAIN, 3))
    return X, X[:, 0] + np.sin(3 * X[:, 1]) / 2


def held_out(objective, X, y, **params):
    model = Booster(objective=objective, max_depth=3, **params).fit(X[:N_TRAIN], y[:N_TRAIN])
    return model.predict(X[N_TRAIN:])


def squared(y, raw):
    return raw - y, 1.0


def absolute(y, raw):
    return np.abs(y - raw)


def pinball(y, raw):
    return np.maximum(0.9 * (y - raw), 0.1 * (raw - y))


def poisson(y, raw):
    return np.exp(raw) - y * raw


def gamma(y, raw):
    return y * np.exp(-raw) + raw


def logistic(y, raw):
    return np.logaddexp(0, raw) - y * raw


def normal(y, raw):
    return 0.5 * ((y - raw[:, 0]) * np.exp(-raw[:, 1])) ** 2 + raw[:, 1]


def huber(delta):
    return lambda y, raw: special.huber(delta, raw - y)
