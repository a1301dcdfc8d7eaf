"""What an estimator's file holds beside its `Booster`'s, which `Booster.load` ignores."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from rboost import _core
from rboost._classes import Classes


def describe(estimator: Any) -> dict[str, Any]:
    """Write down an estimator's kind, own parameters and classes."""
    stored = {"kind": estimator._kind, "validation_fraction": estimator.validation_fraction}
    if classes := getattr(estimator, "_classes", None):
        values, dtype = classes.values.tolist(), classes.indicator_dtype
        if not all(isinstance(value, str | int | float) for value in values):
            raise TypeError(
                "save keeps classes that are text, numbers or booleans: pickle this classifier"
            )
        stored |= {
            "classes": values,
            "indicator_dtype": None if dtype is None else dtype.name,
            "class_weight": _pack(estimator.class_weight),
            "has_default_objective": estimator.objective is None,
        }
    return stored


def restore(estimator: Any, document: bytes) -> None:
    """Give an estimator, which has its `booster_`, what `describe` wrote."""
    stored = (json.loads(_core.Model.from_json(document)[1]) or {}).get("estimator")
    if not isinstance(stored, dict) or stored.get("kind") != estimator._kind:
        raise ValueError(f"this file was not saved by {estimator._kind}: use Booster.load")
    try:
        estimator.validation_fraction = stored["validation_fraction"]
        if hasattr(estimator, "class_weight"):
            values, dtype = np.array(stored["classes"]), stored["indicator_dtype"]
            n_outputs = np.size(estimator.booster_.base_score_)
            if values.ndim != 1 or not len(values) or max(len(values), 2) != max(n_outputs, 2):
                raise ValueError(f"{values.size} classes for {n_outputs} outputs")
            estimator._classes = Classes(values, None if dtype is None else np.dtype(dtype))
            estimator.class_weight = _unpack(stored["class_weight"])
            if stored["has_default_objective"]:
                estimator.objective = None
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"not a valid rboost model: its metadata is damaged: {error}") from None


def _pack(class_weight: Any) -> Any:
    """Write dicts as pairs, since JSON's keys would turn numbers into text."""
    if isinstance(class_weight, Mapping):
        return {"pairs": list(class_weight.items())}
    return [*map(_pack, class_weight)] if isinstance(class_weight, list | tuple) else class_weight


def _unpack(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(stored["pairs"])
    return [*map(_unpack, stored)] if isinstance(stored, list) else stored
