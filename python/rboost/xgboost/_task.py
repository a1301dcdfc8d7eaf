"""What XGBoost's objective parameters ask for: the loss, the start and the metrics."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import rboost
from rboost import _core
from rboost._arrays import Array, Floats
from rboost._dataset import Dataset
from rboost._interop.files import UnsupportedError
from rboost._interop.xgboost_objectives import XGBoostObjective, numbers
from rboost._messages import warn
from rboost._metric_names import engine_metric
from rboost.objectives import Builtin
from rboost.xgboost._matrix import DMatrix

_METRICS = {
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


class Task:
    """One reading of the parameters that concern the objective."""

    def __init__(self, params: dict[str, Any]) -> None:
        self._params = params
        self._n_classes = int(params.get("num_class", 0))
        default = "multi:softmax" if self._n_classes > 1 else "reg:squarederror"
        self.objective = XGBoostObjective.named(params.get("objective", default), params)
        self.name = self.objective.name
        self.max_delta_step = float(self.objective.settings.get("max_delta_step", 0))
        weight = self.objective.settings.get("scale_pos_weight", 1)
        self._positive_weight = 1 if self.name == "reg:squaredlogerror" else float(weight)

    def loss(self) -> dict[str, Any]:
        """Describe the engine's objective, with XGBoost's hessian."""
        if self.name == "reg:expectileerror":
            raise UnsupportedError(f"rboost.xgboost does not support training with {self.name}")
        if self.name.startswith("multi:") and self._n_classes < 2:
            raise ValueError(f"{self.name} needs num_class, the number of classes, of at least 2")
        normalize = bool(self._params.get("lambdarank_normalization", True))
        if normalize != bool(self._params.get("lambdarank_score_normalization", True)):
            raise UnsupportedError(
                "rboost.xgboost supports lambdarank_normalization and "
                "lambdarank_score_normalization only if both are on or both are off"
            )
        return self._settings()

    def metric_names(self) -> list[str]:
        """List the built-in metrics to measure."""
        if "eval_metric" in self._params or self._params.get("disable_default_eval_metric"):
            return list(self._params.get("eval_metric", ()))
        return [_METRICS[self.name].format_map(self._settings())]

    def metric(self, name: str, data: Dataset, n_jobs: int | None) -> Callable[[Floats], float]:
        """Bind a metric to `data`. It takes predictions of shape (k, n)."""
        if name.startswith("ams@"):
            return partial(_median_significance, data, float(name[4:]))
        if name in ("auc", "aucpr") and data._qid is not None:
            raise UnsupportedError(f"rboost.xgboost does not support {name} on ranking queries")
        if name in ("auc", "aucpr") and np.ptp(data._labels) == 0:
            warn(f"{name} is NaN, since the data has only one class")
            return lambda _: np.nan
        if name == "auc" and self._n_classes > 1:
            name = "weighted_auc"
        given = self._params
        settings = self._settings() | {"gain": self._gain(), "delta": given.get("huber_slope", 1)}
        if "quantile_alpha" in given:
            settings["quantiles"] = numbers(given["quantile_alpha"]).tolist()
        metric = engine_metric(name, settings)

        def measure(predictions: Floats) -> float:
            # Where the engine would refuse the predictions, XGBoost's scripts go on.
            if name == "logloss" and (predictions.min() < 0 or predictions.max() > 1):
                return _clipped_log_loss(data, predictions)
            if name == "rmsle" and predictions.min() <= -1:
                return np.nan
            return metric.evaluate(data._targets, predictions, n_jobs)

        return measure

    def n_outputs(self, data: DMatrix) -> int:
        """Count the scores of each row."""
        if self._n_classes > 1:
            return self._n_classes
        if self.name == "reg:quantileerror":
            return len(numbers(self.objective.settings["quantile_alpha"]))
        n_columns = data._info["label"].shape[1] if "label" in data._info else 1
        return max(n_columns, int(self._params.get("num_target", 1)))

    def labels(self, data: DMatrix) -> Array:
        """Return the labels as the engine's objective takes them."""
        fields = ["label"]
        if self.name == "survival:aft":
            fields = ["label_lower_bound", "label_upper_bound"]
        if not data._info.keys() >= set(fields):
            raise ValueError(f"the DMatrix lacks {' and '.join(fields)}, which {self.name} needs")
        return np.hstack([data._info[field] for field in fields])

    def query_ids(self, data: DMatrix) -> Array | None:
        """Return each row's query. Without groups, XGBoost ranks all rows as one."""
        ids = data._query_ids()
        is_ranked = self.name.startswith("rank:") or any(
            name.startswith(("ndcg", "map@", "map-", "pre")) or name == "map"
            for name in self._params.get("eval_metric", ())
        )
        return np.zeros(data.num_row(), np.int64) if ids is None and is_ranked else ids

    def training_weights(self, data: DMatrix) -> Array | None:
        """Return the weights, with ``scale_pos_weight`` on the rows whose label is 1."""
        weights = data._row_weights()
        if self._positive_weight == 1:
            return weights
        labels = self.labels(data)
        if labels.shape[1] > 1:
            raise UnsupportedError("rboost.xgboost supports scale_pos_weight for one target only")
        factors = np.where(labels[:, 0] == 1, self._positive_weight, 1)
        return factors if weights is None else factors * weights

    def start(self, data: DMatrix, *, is_custom: bool) -> Floats:
        """Choose the raw scores from which XGBoost would start, as its file would hold them."""
        n_outputs = self.n_outputs(data)
        if "base_score" in self._params:
            score = numbers(self._params["base_score"])
        elif (
            is_custom
            or self.name == "survival:aft"
            or not self._params.get("boost_from_average", True)
        ):
            score = np.array([0.5])
        else:
            score = self.objective.to_base_score(self._estimate(data))
        if len(score) not in (1, n_outputs):
            raise ValueError(f"base_score must have 1 or {n_outputs} values, got {len(score)}")
        return self.objective.to_margin(np.broadcast_to(score.astype(np.float32), n_outputs))

    def _estimate(self, data: DMatrix) -> Floats:
        y, weights = self.labels(data).astype(np.float64), self.training_weights(data)
        loss = self.loss()["name"]
        if self.name.startswith("rank:") or loss == "cox":
            return np.zeros(1)
        labelled = Dataset(np.zeros((len(y), 1), np.uint8), y, weights)
        _core.check_labels(json.dumps(self.loss()), labelled._targets, self.n_outputs(data))

        def mean(values: Floats) -> Floats:
            return np.atleast_1d(np.average(values, axis=0, weights=weights))

        # For these, XGBoost takes one Newton step from 0, or leaves out the link.
        if self.name == "reg:squaredlogerror":
            return mean(np.log1p(y)) / mean(np.maximum(1 + np.log1p(y), 1e-6))
        if self.name == "reg:pseudohubererror":
            damping = 1 / np.hypot(1, y / float(self.objective.settings["huber_slope"]))
            return mean(y * damping) / mean(damping**3)
        if self.name == "binary:hinge":
            return (mean(y) > 0.5).astype(np.float64)
        if loss == "logistic" and self._positive_weight != 1:
            return 4 * (mean(y) - 0.5)
        if loss == "gamma" and self._positive_weight != 1:
            return 1 - 1 / mean(y)
        if self.name == "binary:logitraw":
            return mean(y)
        # For the others it takes the best constant, as rboost does.
        own = Builtin.named(**self.objective.counterpart_settings())
        solver = rboost.Booster(objective=own, n_estimators=0, n_jobs=1)
        best: Floats = np.atleast_1d(solver.fit(labelled).base_score_)
        if loss == "softmax":  # It adds a little to each class's share.
            best = np.logaddexp(best - np.logaddexp.reduce(best), np.log(1e-6))
            best -= best.mean()
        return best

    def _gain(self) -> str:
        return "exponential" if self._params.get("ndcg_exp_gain", True) else "linear"

    def _settings(self) -> dict[str, Any]:
        """Describe the objective to the engine."""
        settings = self.objective.counterpart_settings()
        if self.name.startswith("rank:"):
            settings["top"] = self._params.get("lambdarank_num_pair_per_sample", 32)
            settings["normalize"] = bool(self._params.get("lambdarank_normalization", True))
        own: dict[str, dict[str, Any]] = {
            "binary:logitraw": {"name": "logistic"},
            "reg:pseudohubererror": {"name": "pseudo_huber"},
            "count:poisson": {"hessian_shift": self.max_delta_step},
            "multi:softprob": {"hessian_factor": 2},
            "multi:softmax": {"hessian_factor": 2},
            "rank:ndcg": {"metric": "ndcg", "gain": self._gain()},
            "rank:map": {"gain": "linear"},
        }
        return settings | own.get(self.name, {})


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
