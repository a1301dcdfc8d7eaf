"""XGBoost's ``base_score``: given, or estimated by its rule for each objective."""

import json

import numpy as np

from rboost import _core
from rboost._arrays import Floats
from rboost._booster import Booster
from rboost._dataset import Dataset
from rboost._interop.xgboost_objectives import numbers
from rboost.objectives import Builtin
from rboost.xgboost._matrix import DMatrix
from rboost.xgboost._task import Task


def starting_scores(task: Task, data: DMatrix, *, is_custom: bool) -> Floats:
    """Choose the raw scores from which XGBoost would start, as its file would hold them."""
    n_outputs, is_estimated = task.n_outputs(data), task.params.get("boost_from_average", True)
    if "base_score" in task.params:
        score = numbers(task.params["base_score"])
    elif is_custom or task.name == "survival:aft" or not is_estimated:
        score = np.array([0.5])
    else:
        score = task.objective.to_base_score(_estimate(task, data))
    if len(score) not in (1, n_outputs):
        raise ValueError(f"base_score must have 1 or {n_outputs} values, got {len(score)}")
    return task.objective.to_margin(np.broadcast_to(score.astype(np.float32), n_outputs))


def _estimate(task: Task, data: DMatrix) -> Floats:
    y, weights = task.labels(data).astype(np.float64), task.training_weights(data)
    loss = task.loss()["name"]
    if task.name.startswith("rank:") or loss == "cox":
        return np.zeros(1)
    labelled = Dataset(np.zeros((len(y), 1), np.uint8), y, weights)
    _core.check_labels(json.dumps(task.loss()), labelled._targets, task.n_outputs(data), 1)

    def mean(values: Floats) -> Floats:
        return np.atleast_1d(np.average(values, axis=0, weights=weights))

    # For these, XGBoost takes one Newton step from 0, or leaves out the link.
    if task.name == "reg:squaredlogerror":
        return mean(np.log1p(y)) / mean(np.maximum(1 + np.log1p(y), 1e-6))
    if task.name == "reg:pseudohubererror":
        damping = 1 / np.hypot(1, y / float(task.objective.settings["huber_slope"]))
        return mean(y * damping) / mean(damping**3)
    if task.name == "binary:hinge":
        return (mean(y) > 0.5).astype(np.float64)
    if loss == "logistic" and task.positive_weight != 1:
        return 4 * (mean(y) - 0.5)
    if loss == "gamma" and task.positive_weight != 1:
        return 1 - 1 / mean(y)
    if task.name == "binary:logitraw":
        return mean(y)
    # For the others it takes the best constant, as rboost does.
    own = Builtin._named(**task.objective.counterpart_settings())
    solver = Booster(objective=own, n_estimators=0, n_jobs=1)
    best: Floats = np.atleast_1d(solver.fit(labelled).base_score_)
    if loss == "softmax":  # It adds a little to each class's share.
        best = np.logaddexp(best - np.logaddexp.reduce(best), np.log(1e-6))
        best -= best.mean()
    return best
