"""What is measured on the evaluation sets."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rboost._arrays import Floats, as_rows
from rboost._calling import BoundFunction, name_of
from rboost._custom import BoundObjective, Objective
from rboost._dataset import Dataset
from rboost._messages import warn
from rboost._metric_names import engine_metric
from rboost._scalars import flag
from rboost.objectives import Builtin


@dataclass(frozen=True)
class Metric:
    """A metric of your own.

    Parameters
    ----------
    fn : callable
        ``fn(y_true, y_pred, **extra)``, where `y_pred` is the prediction after the link. It returns
        a number, or one for each row, which rboost averages by weight. It gets `sample_weight`,
        `qid` and the `extra` columns by naming them, as scikit-learn's metrics do. For classes,
        `y_pred` holds probabilities, which a metric of labels such as F1 must first round.
    greater_is_better : bool
        The direction that early stopping and `target_loss` follow.
    name : str, optional
        Its name in `history_`. By default that of `fn`.
    """

    fn: Callable[..., Any]
    greater_is_better: bool = False
    _: KW_ONLY
    name: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"Metric needs a function, got {self.fn!r}")
        flag("greater_is_better", self.greater_is_better)
        if not isinstance(self.name, str | None):
            raise TypeError(f"name must be text, got {self.name!r}")


class Gauge(NamedTuple):
    """A metric on the rows of one `Dataset`."""

    name: str
    greater_is_better: bool
    measure: Callable[[Floats], float]
    """Takes predictions of shape (k, n), or raw scores if `takes_raw`."""
    takes_raw: bool = False
    columns_used: frozenset[str] = frozenset()
    is_builtin: bool = False

    def check_labels(self, n_outputs: int, n_rows: int) -> None:
        """Refuse labels that a built-in metric cannot measure, before any round is spent."""
        if self.is_builtin:  # Equal shares are in the domain of every metric.
            self.measure(np.full((n_outputs, n_rows), 1 / max(n_outputs, 2)))


def listed_metrics(eval_metric: Any) -> list[Any]:
    """Read one metric, or a list of them, as a list."""
    return list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric]


def gauges(
    eval_metric: Any, objective: Builtin | Objective, data: Dataset, n_jobs: int | None
) -> list[Gauge]:
    """Bind the metrics that `eval_metric` lists, or else the objective's own, to `data`."""
    has_loss = isinstance(objective, Objective) and objective.loss is not None
    own = objective._metric if isinstance(objective, Builtin) else objective.name or "loss"
    if eval_metric is None:
        eval_metric = [own] if has_loss or isinstance(objective, Builtin) else []
    bound: list[Gauge] = []
    for metric in listed_metrics(eval_metric):
        if isinstance(objective, Objective) and has_loss and metric == own:
            gauge = _mean_loss(own, objective, data)
        elif isinstance(metric, str):
            gauge = _builtin(metric, objective, data, n_jobs)
        elif isinstance(metric, Metric):
            gauge = _custom(metric, data)
        else:
            raise TypeError(
                "eval_metric takes names and rboost.Metric(fn, greater_is_better=...) objects, "
                f"got {metric!r}"
            )
        if any(other.name == gauge.name for other in bound):
            raise ValueError(f"eval_metric has two metrics named {gauge.name!r}; give each a name=")
        bound.append(gauge)
    return bound


def _builtin(name: str, objective: Builtin | Objective, data: Dataset, n_jobs: int | None) -> Gauge:
    metric = engine_metric(name, objective._to_dict() if isinstance(objective, Builtin) else {})

    def measure(predictions: Floats) -> float:
        try:
            return metric.evaluate(data._targets, predictions, n_jobs)
        except ValueError as error:
            raise ValueError(f"cannot measure {name!r}: {error}") from None

    return Gauge(name, metric.greater_is_better, measure, is_builtin=True)


def _mean_loss(name: str, objective: Objective, data: Dataset) -> Gauge:
    bound = BoundObjective(replace(objective, gradient=None), data)

    def measure(raw: Floats) -> float:
        return data._mean(bound.loss(raw.copy()))

    return Gauge(name, False, measure, takes_raw=True, columns_used=frozenset(bound.columns_used()))


def _custom(metric: Metric, data: Dataset) -> Gauge:
    function = BoundFunction(metric.fn, data, sample_weight=data._weights)
    name = metric.name or name_of(metric.fn)

    def measure(predictions: Floats) -> float:
        value = np.asarray(function(as_rows(predictions)))
        if value.dtype.kind not in "biuf" or value.shape not in ((), (len(data),)):
            raise TypeError(f"the metric {name!r} must return a number, or one for each row")
        if value.ndim:
            return data._mean(value)
        if not data._team.is_alone:
            raise ValueError(
                f"the metric {name!r} returns one number, which cannot be combined across workers: "
                "return a value for each row, or give its evaluation set as local data"
            )
        if data._weights is not None and "sample_weight" not in function.columns:
            warn(f"the metric {name!r} ignores the weights; give it a sample_weight argument")
        return float(value)

    return Gauge(name, metric.greater_is_better, measure, columns_used=frozenset(function.columns))
