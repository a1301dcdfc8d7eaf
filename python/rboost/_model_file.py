"""A fit and its parameters as one document, which `docs/model-format.md` describes."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from rboost import _core
from rboost._fitted import Fitted
from rboost._interop.errors import reading
from rboost._messages import warn
from rboost._metrics import Metric
from rboost._params import NAMES, Parameters, checked
from rboost._schema import Schema
from rboost.objectives import Builtin


class Stored(NamedTuple):
    """What a document holds."""

    fitted: Fitted
    parameters: dict[str, Any]
    estimator: Any
    """For `_estimator_file` to read."""


@dataclass(frozen=True)
class NotStored:
    """Stands in for a user's function, which a model file never holds."""

    parameter: str

    def __call__(self, *_: object) -> NoReturn:
        """Refuse to train."""
        raise ValueError(
            f"a saved model does not hold the code of its custom {self.parameter}; "
            f"set model.{self.parameter} before fitting it again"
        )


def dumps(fitted: Fitted, params: Parameters, estimator: dict[str, Any] | None = None) -> bytes:
    """Write a document."""
    n_jobs = checked(params).n_jobs  # A wrong value, set since the fit, would spoil the file.
    history = {
        data: {
            metric: [v if math.isfinite(v) else str(v) for v in values]
            for metric, values in metrics.items()
        }
        for data, metrics in fitted.history.items()
    }
    stored = {
        "features": fitted.schema.to_dict(),
        "parameters": {name: _store(name, getattr(params, name)) for name in NAMES},
        "history": history,
        "best_iteration": fitted.best_iteration,
        **({} if estimator is None else {"estimator": estimator}),
    }
    metadata = json.dumps(stored, default=_plain, allow_nan=False, separators=(",", ":"))
    return fitted.model.to_json(metadata, n_jobs)


def loads(document: bytes) -> Stored:
    """Read and check a document."""
    model, metadata = _core.Model.from_json(document)
    with reading("rboost model"):
        stored = json.loads(metadata, parse_float=_finite) or {}
        schema = _read_schema(stored.get("features", {}), model.n_features)
        model.check_levels({at: len(levels) for at, levels in schema.levels.items()})
        history = {
            data: {metric: [float(v) for v in values] for metric, values in metrics.items()}
            for data, metrics in stored.get("history", {}).items()
        }
        best = stored.get("best_iteration")
        if best is not None and (type(best) is not int or not 0 <= best < model.n_rounds):
            raise ValueError(f"best_iteration is {best!r}")
        given = stored.get("parameters", {})
        params = {name: _restore(name, value) for name, value in given.items() if name in NAMES}
        checked(Parameters(**params))
    if later := sorted(given.keys() - params.keys()):
        warn(
            f"the model has parameters that this rboost does not know: {later[:10]}. "
            "It predicts as it did, but trains on without them"
        )
    return Stored(Fitted(model, schema, history, best), params, stored.get("estimator"))


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"the number {text} is out of range")
    return number


def _read_schema(stored: dict[str, Any], n_features: int) -> Schema:
    if "imported" not in stored:
        return Schema.from_dict(stored, n_features)
    from rboost._interop.schema import ForeignSchema

    return ForeignSchema.from_dict(stored, n_features)


def _store(name: str, value: Any) -> Any:
    if isinstance(value, Builtin):
        return value._to_dict()
    if name == "monotone_constraints" and isinstance(value, Mapping):
        return list(value.items())  # As an object's keys, positions would become names.
    if name == "eval_metric" and isinstance(value, list | tuple):
        return [_store(name, metric) for metric in value]
    if name in ("objective", "eval_metric") and not isinstance(value, str | None):
        return {"name": "custom"}
    return value


def _restore(name: str, value: Any) -> Any:
    if name == "monotone_constraints" and value is not None:
        return dict(value)
    if name == "eval_metric" and isinstance(value, list):
        return [_restore(name, metric) for metric in value]
    if name == "eval_metric" and isinstance(value, dict):
        return Metric(NotStored(name))
    if name == "objective" and isinstance(value, dict):
        return NotStored(name) if value["name"] == "custom" else Builtin._named(**value)
    return value


def _plain(value: Any) -> Any:
    """Turn NumPy values and other collections into JSON's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else list(value)
