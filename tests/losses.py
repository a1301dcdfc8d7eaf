"""Each built-in objective's loss, written plainly, with labels that suit it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from rboost import objectives

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def real(signal, rng):
    return signal + rng.normal(size=len(signal))


def positive(signal, rng):
    return np.exp(real(signal, rng) / 2)


def counts(signal, rng):
    return rng.poisson(np.exp(signal / 2)).astype(float)


def binary(signal, rng):
    return (real(signal, rng) > 0.3).astype(float)


def grades(signal, rng):
    return np.digitize(real(signal, rng), [0, 1]).astype(float)


def events(signal, rng):
    """Times with many ties, and whether each ends in an event."""
    return np.column_stack([np.ceil(4 * positive(signal, rng)), rng.random(len(signal)) < 0.7])


def intervals(signal, rng):
    """Exact, right-censored, left-censored and interval-censored times."""
    factors = np.array([[1, 1], [0.8, np.inf], [0, 1.2], [0.7, 1.5]])
    return positive(signal, rng)[:, None] * factors[rng.integers(4, size=len(signal))]


def huber(y, raw, delta):
    return special.huber(delta, y - raw)


def pinball(y, raw, q):
    return np.maximum(q * (y - raw), (1 - q) * (raw - y))


def tweedie(y, raw, p):
    return np.exp((2 - p) * raw) / (2 - p) - y * np.exp((1 - p) * raw) / (1 - p)


def aft(y, raw, distribution, scale):
    noise = NOISES[distribution]
    with np.errstate(all="ignore"):
        low, high = (np.log(y.T) - raw) / scale
        # The log of a difference of two tails, on the side where they are small.
        near = np.where(low > 0, noise.logsf(low), noise.logcdf(high))
        far = np.where(low > 0, noise.logsf(high), noise.logcdf(low))
        censored = near + np.log(-np.expm1(far - near))
        return -np.where(low == high, noise.logpdf(low) - np.log(scale * y[:, 0]), censored)


def cox(y, raw, weights):
    at_risk = y[:, 0] >= y[:, :1]
    return y[:, 1] * (np.log(at_risk @ (weights * np.exp(raw))) - raw)


@dataclass
class Loss:
    objective: objectives.Builtin
    labels: Callable
    per_row: Callable

    def __str__(self):
        return repr(self.objective)


def aft_loss(distribution, scale):
    objective = objectives.AFT(distribution, scale)
    return Loss(objective, intervals, lambda y, raw: aft(y, raw, distribution, scale))


SMOOTH = [
    Loss(objectives.SquaredError(), real, lambda y, raw: (y - raw) ** 2 / 2),
    Loss(objectives.Logistic(), binary, lambda y, raw: np.logaddexp(0, raw) - y * raw),
    Loss(objectives.Poisson(), counts, lambda y, raw: np.exp(raw) - y * raw),
    Loss(objectives.Gamma(), positive, lambda y, raw: y * np.exp(-raw) + raw),
    Loss(objectives.Tweedie(1.3), counts, lambda y, raw: tweedie(y, raw, 1.3)),
    *(aft_loss(distribution, 0.7) for distribution in NOISES),
]
REFITTED = [
    Loss(objectives.AbsoluteError(), real, lambda y, raw: np.abs(y - raw)),
    Loss(objectives.Huber(0.4), real, lambda y, raw: huber(y, raw, 0.4)),
    Loss(objectives.Quantile(0.8), real, lambda y, raw: pinball(y, raw, 0.8)),
]
HINGE = Loss(objectives.Hinge(), binary, lambda y, raw: np.maximum(0, 1 - (2 * y - 1) * raw))
SQUARED_LOG = Loss(
    objectives.SquaredLogError(),
    counts,
    lambda y, raw: (np.logaddexp(0, raw) - np.log1p(y)) ** 2 / 2,
)
POINTWISE = [*SMOOTH, *REFITTED, HINGE, SQUARED_LOG]
