"""From the name of a built-in metric, such as ``"ndcg@10"``, to the engine's metric."""

import json
import math
from collections.abc import Mapping
from typing import Any

from rboost import _core
from rboost._messages import unknown

# Each metric's settings, with their values where the objective has none of that name.
# "@" sets the first.
_SETTINGS: dict[str, dict[str, Any]] = {
    "rmse": {},
    "rmsle": {},
    "mae": {},
    "mape": {},
    "pinball": {"quantiles": [0.5]},
    "huber": {"delta": 1.0},
    "pseudo_huber": {"delta": 1.0},
    "poisson_deviance": {},
    "gamma_deviance": {},
    "tweedie_deviance": {"power": 1.5},
    "poisson_nll": {},
    "gamma_nll": {},
    "tweedie_nll": {"power": 1.5},
    "logloss": {},
    "mlogloss": {},
    "error": {"threshold": None},
    "merror": {},
    "auc": {},
    "weighted_auc": {},
    "average_precision": {},
    "aucpr": {},
    "ndcg": {"top": None, "gain": "exponential", "empty": 1.0},
    "linear_ndcg": {"top": None, "empty": 1.0},
    "map": {"top": None, "empty": 1.0},
    "precision": {"top": None},
    "cox_nll": {},
    "aft_nll": {"scale": 1.0, "distribution": "normal"},
    "concordance": {},
    "time_concordance": {},
    "interval_accuracy": {},
}
_XGBOOST_NAMES = {
    "quantile": "pinball",
    "mphe": "pseudo_huber",
    "gamma-deviance": "gamma_deviance",
    "poisson-nloglik": "poisson_nll",
    "gamma-nloglik": "gamma_nll",
    "tweedie-nloglik": "tweedie_nll",
    "pre": "precision",
    "cox-nloglik": "cox_nll",
    "aft-nloglik": "aft_nll",
    "interval-regression-accuracy": "interval_accuracy",
}


def engine_metric(name: str, objective: Mapping[str, Any]) -> _core.Metric:
    """Read `name`. `objective` has a built-in objective's name and settings, or is empty."""
    given, at, setting = name.removesuffix("-").partition("@")
    base = _XGBOOST_NAMES.get(given, given)
    if base not in _SETTINGS:
        raise ValueError(unknown("metric", given, [*_SETTINGS, *_XGBOOST_NAMES]))
    # An objective's `top` bounds its pairs, and says nothing of what to measure.
    settings = {
        key: default if key == "top" else objective.get(key, default)
        for key, default in _SETTINGS[base].items()
    }
    try:
        if at:
            settings |= _read_setting(next(iter(settings), None), setting)
        if name.endswith("-"):
            if "empty" not in settings:
                raise ValueError("only ndcg and map take a final '-'")
            settings["empty"] = 0.0
        if base == "precision" and not at and given == base:
            raise ValueError("it measures a ranking's first places, as in 'precision@10'")
        if base == "linear_ndcg":
            base, settings["gain"] = "ndcg", "linear"
        if base == "concordance" and objective and objective["name"] != "cox":
            base = "time_concordance"
        return _core.Metric(json.dumps({"name": base, **settings}))
    except ValueError as error:
        raise ValueError(f"cannot read the metric {name!r}: {error}") from None


def _read_setting(key: str | None, text: str) -> dict[str, Any]:
    if key is None:
        raise ValueError("it takes no setting after '@'")
    if key == "top":
        if not text.isdecimal() or int(text) >= 2**63:
            raise ValueError("'@' must be followed by a number of places")
        return {key: int(text)}
    values = [float(part) for part in text.split(",")] if key == "quantiles" else [float(text)]
    if not all(map(math.isfinite, values)):
        raise ValueError("its setting must be finite")
    return {key: values if key == "quantiles" else values[0]}
