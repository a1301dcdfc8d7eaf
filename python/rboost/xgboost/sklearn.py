"""XGBoost's scikit-learn estimators."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from rboost._arrays import Array, as_array
from rboost._calling import name_of
from rboost._scikit import ClassifierMixin, RegressorMixin
from rboost.xgboost._booster import Function
from rboost.xgboost._estimator import XGBModel
from rboost.xgboost._matrix import DMatrix
from rboost.xgboost._task import Task

__all__ = ["XGBClassifier", "XGBModel", "XGBRanker", "XGBRegressor"]


class XGBRegressor(RegressorMixin, XGBModel):
    """XGBoost's regressor."""


class XGBClassifier(ClassifierMixin, XGBModel):
    """XGBoost's classifier, for class numbers from 0, or a column of 0 and 1 for each label."""

    _default_objective = "binary:logistic"
    _kind = "classifier"

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return max(int(self.get_booster()._params.get("num_class", 0)), 2)

    @property
    def classes_(self) -> Array:
        """The class numbers."""
        return np.arange(self.n_classes_)

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Array:
        """Predict classes, or with `output_margin`, raw scores."""
        values = super().predict(X, output_margin, validate_features, base_margin, iteration_range)
        if output_margin:
            return values
        if not self._objective_name().startswith("multi:"):
            return (values > 0.5).astype(np.int64)
        return np.asarray(values.argmax(axis=1) if values.ndim == 2 else values, np.int64)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Array:
        """Predict each class's probability, or each label's."""
        is_raw = self._objective_name() == "multi:softmax"
        values = super().predict(X, is_raw, validate_features, base_margin, iteration_range)
        if is_raw:
            return np.asarray(np.exp(values - np.logaddexp.reduce(values, axis=1, keepdims=True)))
        return np.column_stack([1 - values, values]) if values.ndim == 1 else values

    def _objective_name(self) -> str:
        return Task(self.get_booster()._params).name

    def _params_for(self, y: Any) -> dict[str, Any]:
        params, classes = self.get_xgb_params(), np.unique(as_array(y, "y"))
        if not np.array_equal(classes, np.arange(len(classes))):
            raise ValueError(
                "Invalid classes inferred from unique values of `y`. "
                f"Expected: {np.arange(len(classes))}, got {classes}"
            )
        if len(classes) > 2 and params["objective"] != "multi:softmax":
            params["objective"] = "multi:softprob"
            if not callable(self.objective):  # Scripts pass `get_xgb_params()` on to `cv`.
                self.objective = params["objective"]
        if params["objective"].startswith("multi:"):
            params["num_class"] = len(classes) if len(classes) > 2 else params.get("num_class") or 2
        return params


class XGBRanker(XGBModel):
    """XGBoost's ranker. Queries come as `group` sizes, as a sorted `qid`, or as X's column qid."""

    _default_objective = "rank:ndcg"
    _kind = "ranker"

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
    ) -> Self:
        """Train. The weights are those of the queries."""
        if callable(self.objective):
            raise ValueError("XGBRanker takes no custom objective, as in XGBoost")
        X, qid = _with_queries(X, group, qid)
        held, unset = list(eval_set or ()), [None] * len(eval_set or ())
        groups, ids = (unset if each is None else each for each in (eval_group, eval_qid))
        if not len(held) == len(groups) == len(ids):
            raise ValueError("give one eval_group or eval_qid for each evaluation set")
        parts = list(map(_with_queries, (pair[0] for pair in held), groups, ids))
        eval_set = [(part[0], pair[1]) for part, pair in zip(parts, held, strict=True)]
        fields = {
            "group": (group, eval_group),
            "qid": (qid, [part[1] for part in parts]),
            "weight": (sample_weight, sample_weight_eval_set),
            "base_margin": (base_margin, base_margin_eval_set),
            "feature_weights": (feature_weights, None),
        }
        return self._fit(X, y, fields, eval_set, verbose, xgb_model)

    def score(self, X: Any, y: Any) -> float:
        """Measure the last metric on a frame that has the column ``qid``."""
        X, qid = _with_queries(X, None, None)
        functions = [self._metric(metric) for metric in self._metrics() if callable(metric)]
        evals = [(DMatrix(X, y, qid=qid, missing=self.missing), "score")]
        values = self.get_booster()._evaluate(evals, functions[-1] if functions else None, False)
        return list(values.values())[-1]

    def _features(self, X: Any) -> Any:
        return _without_qid(X)[0]

    def _metric(self, function: Callable[..., Any]) -> Function:
        """Average a metric over the queries, weighted by their sizes as in XGBoost."""

        def measure(scores: Array, data: DMatrix) -> tuple[str, float]:
            ends = data.get_uint_info("group_ptr")[1:-1]
            queries = zip(np.split(data.get_label(), ends), np.split(scores, ends), strict=True)
            values = [function(y, s) if len(y) > 1 else 1.0 for y, s in queries]
            return name_of(function), float(np.average(values, weights=data.get_group()))

        return measure


def _without_qid(X: Any) -> tuple[Any, Any]:
    if "qid" not in getattr(X, "columns", ()):
        return X, None
    return X[[name for name in X.columns if name != "qid"]], X["qid"]


def _with_queries(X: Any, group: Any, qid: Any) -> tuple[Any, Any]:
    """Return the features and any query ids, and refuse data that has no queries."""
    X, column = _without_qid(X)
    if column is None and group is None and qid is None:
        raise ValueError("ranking needs the queries of each set: group, qid, or X's column qid")
    if column is not None and qid is not None:
        raise ValueError("X has a column qid, so qid must not be given too")
    return X, qid if column is None else column
