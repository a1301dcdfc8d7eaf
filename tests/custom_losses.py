"""Losses as a user would write them."""

import numpy as np
from scipy import special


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
