"""XGBoost's built-in metrics."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rboost._arrays import Floats
from rboost._dataset import Dataset
from rboost._interop.errors import UnsupportedError
from rboost._interop.xgboost_objectives import numbers
from rboost._messages import warn
from rboost._metric_names import engine_metric
from rboost.xgboost._task import Task

_DEFAULTS = {
    "reg:squarederror": "rmse",
    "reg:squaredlogerror": "rmsle",
    "reg:absoluteerror": "mae",
    "reg:pseudohubererror": "mphe",
    "reg:quantileerror": "quantile",
    "reg:expectileerror": "expectile",
    "reg:gamma": "gamma-deviance",
    "reg:logistic": "rmse",
    "reg:tweedie": "tweedie-nloglik@{power:g}",
    "count:poisson": "poisson-nloglik",
    "binary:logistic": "logloss",
    "binary:logitraw": "logloss",
    "binary:hinge": "error",
    "multi:softprob": "mlogloss",
    "multi:softmax": "mlogloss",
    "rank:ndcg": "ndcg@{top}",
    "rank:pairwise": "ndcg@{top}",
    "rank:map": "map@{top}",
    "survival:cox": "cox-nloglik",
    "survival:aft": "aft-nloglik",
}


def metric_names(task: Task) -> list[str]:
    """List the built-in metrics to measure."""
    if "eval_metric" in task.params or task.params.get("disable_default_eval_metric"):
        return list(task.params.get("eval_metric", ()))
    return [_DEFAULTS[task.name].format_map(task.settings())]


def bound_metric(
    task: Task, name: str, data: Dataset, n_jobs: int | None
) -> Callable[[Floats], float]:
    """Bind a metric to `data`. It takes predictions of shape (k, n)."""
    if name.startswith("ams@"):
        return partial(_median_significance, data, float(name[4:]))
    if name in ("auc", "aucpr") and data._qid is not None:
        raise UnsupportedError(f"rboost.xgboost does not support {name} on ranking queries")
    if name in ("auc", "aucpr") and len(np.unique(data._labels)) < max(task.n_classes, 2):
        warn(f"{name} is NaN, since the data has no rows of one class")
        return lambda _: np.nan
    if name == "auc" and task.n_classes > 1:
        name = "weighted_auc"
    given = task.params
    settings = task.settings() | {"gain": task.gain(), "delta": given.get("huber_slope", 1)}
    if "quantile_alpha" in given:
        settings["quantiles"] = numbers(given["quantile_alpha"]).tolist()
    metric = engine_metric(name, settings)

    def measure(predictions: Floats) -> float:
        # The engine would refuse these predictions, or clip them elsewhere than XGBoost.
        if name == "logloss" and (predictions.min() <= 0 or predictions.max() >= 1):
            return _clipped_log_loss(data, predictions)
        if name == "rmsle" and predictions.min() <= -1:
            return np.nan
        try:
            return metric.evaluate(data._targets, predictions, n_jobs)
        except ValueError as error:
            raise ValueError(f"cannot measure {name!r}: {error}") from None

    return measure


def _clipped_log_loss(data: Dataset, predictions: Floats) -> float:
    labels = data._targets.labels()
    present, absent = (np.log(np.maximum(p, 1e-16)) for p in (predictions, 1 - predictions))
    return -data._mean((labels * present + (1 - labels) * absent).mean(axis=0))


def _median_significance(data: Dataset, share: float, predictions: Floats) -> float:
    """Compute the approximate median significance of the top `share` of rows, or the best if 0."""
    order = np.argsort(-predictions[0], kind="stable")
    weights = np.ones(len(order)) if data._weights is None else data._weights[order]
    is_signal = data._labels[order] > 0.5
    signal, background = np.cumsum(weights * is_signal), np.cumsum(weights * ~is_signal) + 10
    values = np.sqrt(2 * ((signal + background) * np.log1p(signal / background) - signal))
    n_top = int(share * len(order))
    if 0 < n_top < len(order):
        return float(values[n_top - 1])
    return float(values[:-1][np.diff(predictions[0][order]) != 0].max(initial=0))
