"""The loss that XGBoost's parameters ask for, and the labels and weights that it takes."""

from typing import Any

import numpy as np

from rboost._arrays import Array
from rboost._interop.errors import UnsupportedError
from rboost._interop.xgboost_objectives import XGBoostObjective, numbers
from rboost.xgboost._matrix import DMatrix


class Task:
    """One reading of the parameters that concern the objective."""

    def __init__(self, params: dict[str, Any]) -> None:
        self.params = params
        self.n_classes = int(params.get("num_class", 0))
        default = "multi:softmax" if self.n_classes > 1 else "reg:squarederror"
        self.objective = XGBoostObjective.named(params.get("objective", default), params)
        self.name = self.objective.name
        self.max_delta_step = float(self.objective.settings.get("max_delta_step", 0))
        weight = self.objective.settings.get("scale_pos_weight", 1)
        self.positive_weight = 1 if self.name == "reg:squaredlogerror" else float(weight)

    def loss(self) -> dict[str, Any]:
        """Describe the engine's objective, with XGBoost's hessian."""
        if self.name == "reg:expectileerror":
            raise UnsupportedError(f"rboost.xgboost does not support training with {self.name}")
        if self.name.startswith("multi:") and self.n_classes < 2:
            raise ValueError(f"{self.name} needs num_class, the number of classes, of at least 2")
        normalize = bool(self.params.get("lambdarank_normalization", True))
        if normalize != bool(self.params.get("lambdarank_score_normalization", True)):
            raise UnsupportedError(
                "rboost.xgboost supports lambdarank_normalization and "
                "lambdarank_score_normalization only if both are on or both are off"
            )
        return self.settings()

    def n_outputs(self, data: DMatrix) -> int:
        """Count the scores of each row."""
        if self.n_classes > 1:
            return self.n_classes
        if self.name == "reg:quantileerror":
            return len(numbers(self.objective.settings["quantile_alpha"]))
        n_columns = data._info["label"].shape[1] if "label" in data._info else 1
        return max(n_columns, int(self.params.get("num_target", 1)))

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
            for name in self.params.get("eval_metric", ())
        )
        return np.zeros(data.num_row(), np.int64) if ids is None and is_ranked else ids

    def training_weights(self, data: DMatrix) -> Array | None:
        """Return the weights, with ``scale_pos_weight`` on the rows whose label is 1."""
        weights = data._row_weights()
        if self.positive_weight == 1:
            return weights
        labels = self.labels(data)
        if labels.shape[1] > 1:
            raise UnsupportedError("rboost.xgboost supports scale_pos_weight for one target only")
        factors = np.where(labels[:, 0] == 1, self.positive_weight, 1)
        return factors if weights is None else factors * weights

    def gain(self) -> str:
        """Name a row's worth to NDCG."""
        return "exponential" if self.params.get("ndcg_exp_gain", True) else "linear"

    def settings(self) -> dict[str, Any]:
        """Describe the objective as `loss` does, also if it cannot be trained."""
        settings = self.objective.counterpart_settings()
        if self.name.startswith("rank:"):
            settings["top"] = self.params.get("lambdarank_num_pair_per_sample", 32)
            settings["normalize"] = bool(self.params.get("lambdarank_normalization", True))
        own: dict[str, dict[str, Any]] = {
            "binary:logitraw": {"name": "logistic"},
            "reg:pseudohubererror": {"name": "pseudo_huber"},
            "count:poisson": {"hessian_shift": self.max_delta_step},
            "multi:softprob": {"hessian_factor": 2},
            "multi:softmax": {"hessian_factor": 2},
            "rank:ndcg": {"metric": "ndcg", "gain": self.gain()},
            "rank:map": {"gain": "linear"},
        }
        return settings | own.get(self.name, {})
