"""`check_objective` accepts right derivatives, and names what is wrong with others."""

import numpy as np
import pytest

import rboost
from custom_losses import absolute, huber, normal, pinball, poisson
from rboost import Objective


def poisson_with(gradient=lambda g: g, hessian=lambda h: h):
    return Objective(
        poisson, lambda y, raw: (gradient(np.exp(raw) - y), hessian(np.exp(raw))), link="log"
    )


def normal_derivatives(y, raw):
    error, precision = raw[:, 0] - y, np.exp(-2 * raw[:, 1])
    z2 = error**2 * precision
    return np.column_stack([error * precision, 1 - z2]), np.column_stack([precision, 2 * z2])


@pytest.mark.parametrize("scale", [1, 1e6])
@pytest.mark.parametrize(
    "objective",
    [
        poisson_with(),
        Objective(poisson, poisson_with().gradient),
        Objective(absolute, lambda y, raw: (np.sign(raw - y), 1.0)),
        Objective(huber(2), lambda y, raw: (np.clip(raw - y, -2, 2), np.abs(raw - y) < 2)),
        Objective(normal, normal_derivatives, n_outputs=2, link=["identity", "log"]),
        Objective(loss=pinball),
    ],
)
def test_check_objective_accepts_right_derivatives(rng, objective, scale):
    rboost.check_objective(objective, scale * rng.poisson(4, 100))


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (poisson_with(gradient=np.negative), "gradient has the wrong sign"),
        (poisson_with(hessian=np.negative), "hessian has the wrong sign"),
        (poisson_with(gradient=lambda g: 2 * g), "gradient is off by a factor of 2:"),
        (poisson_with(hessian=lambda h: h / 4), "hessian is off by a factor of 0.25:"),
        (poisson_with(gradient=lambda g: g + 0.5), "gradient does not match"),
        (poisson_with(gradient=lambda g: g[:-1]), "shape"),
        (poisson_with(hessian=lambda h: np.log(h - 3)), "hessian is not finite"),
        (
            Objective(
                normal,
                lambda y, raw: (normal_derivatives(y, raw)[0] * [1, -1], 1.0),
                n_outputs=2,
                link=["identity", "log"],
            ),
            "gradient of output 1 has the wrong sign",
        ),
    ],
)
def test_check_objective_says_what_is_wrong(rng, objective, message):
    with pytest.raises(ValueError, match=message):
        rboost.check_objective(objective, rng.poisson(4, 100))
