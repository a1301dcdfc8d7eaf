"""What a leaf is worth. G and H are the sums of its rows' weighted gradients and hessians.

To second order, a step w changes the penalised loss by G w + ½ (H + λ) w² + α |w|.
"""

import numpy as np

ROUNDING = 1e-12


def best_step(G, H, bounds, settings):
    """The w that minimises that change: −G / (H + λ), once α has shrunk G toward zero."""
    shrunk = np.sign(G) * np.maximum(np.abs(G) - settings.reg_alpha, 0)
    return np.clip(-shrunk / (H + settings.reg_lambda), *bounds)


def saving(G, H, bounds, settings):
    """The loss that the best step saves: ½ G² / (H + λ), where neither α nor a bound acts."""
    w = best_step(G, H, bounds, settings)
    return -(G * w + 0.5 * (H + settings.reg_lambda) * w**2 + settings.reg_alpha * np.abs(w))


def first_best(values):
    """The position of the first value that equals the largest, but for rounding."""
    values = np.asarray(values)
    return int(np.argmax(values >= values.max() - ROUNDING * abs(values.max())))
