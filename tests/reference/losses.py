"""Each loss's gradient g and hessian h with respect to the raw score F, of shape (n, k)."""

import numpy as np


def squared_error(y, raw):
    """L = ½ (F − y)²"""
    return raw - y, np.ones_like(raw)


def logistic(y, raw):
    """L = ln(1 + e^F) − y F"""
    p = 1 / (1 + np.exp(-raw))
    return p - y, p * (1 - p)


def softmax(y, raw):
    """L = ln Σ e^Fₖ − F_y, with the hessian K / (K − 1) · p (1 − p)."""
    n_classes = raw.shape[1]
    p = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
    return p - (y == np.arange(n_classes)), n_classes / (n_classes - 1) * p * (1 - p)


BY_NAME = {loss.__name__: loss for loss in (squared_error, logistic, softmax)}


def starting_score(loss, y, weight, margin):
    """F₀ = argmin over c of Σ w L(y, margin + c), by Newton's method."""
    start = np.zeros(margin.shape[1])
    for _ in range(1000):
        g, h = loss(y, margin + start)
        step = -(weight @ g) / (weight @ h)
        start += step
        if np.abs(step).max() < 1e-14:
            break
    # Adding the same number to every class changes no probability, so centre them.
    return start - start.mean() if loss is softmax else start
