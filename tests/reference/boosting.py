"""The loop over rounds: F ← F + η · tree, where each tree is a Newton step on the loss."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from reference import losses
from reference.thresholds import quantile_cuts
from reference.tree import Grower


@dataclass
class Settings:
    """The parameters of `rboost.Booster`, without those of sampling and stopping."""

    objective: str | Callable = "squared_error"
    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 6
    tree_method: str = "hist"
    max_bin: int = 256
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_child_weight: float = 1.0
    max_delta_step: float | None = None
    pruning: str = "post"
    grow_policy: str = "depthwise"
    max_leaves: int | None = None
    monotone_constraints: dict = field(default_factory=dict)
    interaction_constraints: list | None = None
    categorical_features: tuple = ()


def boost(settings, X, y, sample_weight=None, base_margin=None):
    """Return the starting score, the trees' roots, and each row's raw scores."""
    loss = losses.BY_NAME.get(settings.objective, settings.objective)
    y = y.reshape(len(X), -1)
    n_outputs = int(y.max()) + 1 if loss is losses.softmax else y.shape[1]
    weight = np.ones(len(X)) if sample_weight is None else sample_weight
    margin = np.zeros((len(X), n_outputs)) if base_margin is None else base_margin
    margin = margin.reshape(len(X), n_outputs)

    start = losses.starting_score(loss, y, weight, margin)
    raw, trees = margin + start, []
    used = weight > 0
    for _ in range(settings.n_estimators):
        gradients, hessians = loss(y, raw)
        for output in range(n_outputs):
            g, h = (weight * gradients[:, output])[used], (weight * hessians[:, output])[used]
            cuts = [propose(x, weight[used], h, settings) for x in X[used].T]
            trees.append(Grower(X[used], g, h, weight[used], cuts, settings).grow())
            raw[:, output] += settings.learning_rate * trees[-1].predict(X)
    return start, trees, raw


def propose(x, weight, h, settings):
    """The tree methods differ only in the thresholds that they offer."""
    if settings.tree_method == "exact":
        return None
    return quantile_cuts(x, h if settings.tree_method == "approx" else weight, settings.max_bin)
