"""The result of a fit, and how it is stored with its parameters."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np

from rboost import _core
from rboost._messages import counted
from rboost._metrics import Metric
from rboost._params import NAMES, Parameters, check_names, checked
from rboost._schema import Schema
from rboost.objectives import Builtin

History: TypeAlias = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Fitted:
    """Everything that a fit makes. A `Booster` swaps it whole, so readers see one model."""

    model: _core.Model
    schema: Schema
    history: History
    best_iteration: int | None

    def describe(self) -> str:
        """Give the model's size, and the watched metric's value for it."""
        n_rounds, n_outputs = self.model.n_rounds, len(self.model.base_score)
        facts = [counted(n_rounds, "round"), counted(self.schema.n_features, "feature")]
        if n_outputs > 1:
            facts.append(counted(n_outputs, "output"))
        scores = [
            f"{data} {metric} {values[n_rounds - 1]:.5g}"
            for data, metrics in self.history.items()
            for metric, values in metrics.items()
            if 0 < n_rounds <= len(values)
        ]
        return ", ".join(facts + scores[-1:])

    def metadata(self, params: Parameters, **more: Any) -> str:
        """Write what a model file keeps beside the trees."""
        checked(params)  # A wrong value, set since the fit, could make the file unreadable.
        history = {
            data: {
                metric: [v if math.isfinite(v) else str(v) for v in values]
                for metric, values in metrics.items()
            }
            for data, metrics in self.history.items()
        }
        stored = {
            "features": self.schema.to_dict(),
            "parameters": {name: _store(name, getattr(params, name)) for name in NAMES},
            "history": history,
            "best_iteration": self.best_iteration,
            **more,
        }
        return json.dumps(stored, default=_plain, allow_nan=False)

    @classmethod
    def from_json(cls, document: bytes) -> tuple[Self, dict[str, Any]]:
        """Read a model file, and return its parameters too."""
        model, metadata = _core.Model.from_json(document)
        try:
            stored = json.loads(metadata) or {}
            schema = _read_schema(stored.get("features", {}), model.n_features)
            history = {
                data: {metric: [float(v) for v in values] for metric, values in metrics.items()}
                for data, metrics in stored.get("history", {}).items()
            }
            best = stored.get("best_iteration")
            if best is not None and (type(best) is not int or not 0 <= best < model.n_rounds):
                raise ValueError(f"best_iteration is {best!r}")
            params = {
                name: _restore(name, value) for name, value in stored.get("parameters", {}).items()
            }
            check_names(params)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"not a valid rboost model: its metadata is damaged: {error}"
            ) from None
        return cls(model, schema, history, best), params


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


def _read_schema(stored: dict[str, Any], n_features: int) -> Schema:
    if "imported" not in stored:
        return Schema.from_dict(stored, n_features)
    from rboost._interop.schema import ForeignSchema

    return ForeignSchema.from_dict(stored, n_features)


def _store(name: str, value: Any) -> Any:
    if isinstance(value, Builtin):
        return value.to_dict()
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
        return NotStored(name) if value["name"] == "custom" else Builtin.named(**value)
    return value


def _plain(value: Any) -> Any:
    """Turn NumPy values and other collections into JSON's."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else list(value)
