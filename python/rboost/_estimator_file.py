"""What an estimator's file holds beside its `Booster`'s, which `Booster.load` ignores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rboost._arrays import Array
from rboost._classes import Classes
from rboost._interop.errors import reading

# NumPy pads each text to the longest. Past this many characters in all, classes stay objects.
_MOST_PADDED = 2**24


def describe(estimator: Any) -> dict[str, Any]:
    """Write down an estimator's kind, own parameters and classes."""
    stored = {"kind": estimator._kind, "validation_fraction": estimator.validation_fraction}
    if classes := getattr(estimator, "_classes", None):
        values, dtype = classes.values.tolist(), classes.indicator_dtype
        # NumPy lists times of the finest units as integers.
        if classes.values.dtype.kind in "mM" or not _are_plain(values):
            raise TypeError(
                "save keeps classes that are text, numbers or booleans: pickle this classifier"
            )
        stored |= {
            "classes": values,
            "classes_dtype": "str"
            if classes.values.dtype.kind in "UT"
            else classes.values.dtype.name,
            "indicator_dtype": None if dtype is None else dtype.name,
            "class_weight": _pack(estimator.class_weight),
            "has_default_objective": estimator.objective is None,
        }
    return stored


def restore(estimator: Any, stored: Any) -> None:
    """Give an estimator, which has its `booster_`, what `describe` wrote."""
    if not isinstance(stored, dict) or stored.get("kind") != estimator._kind:
        raise ValueError(f"this file was not saved by {estimator._kind}: use Booster.load")
    with reading("rboost model"):
        estimator.validation_fraction = stored["validation_fraction"]
        if hasattr(estimator, "class_weight"):
            values = _labels(stored["classes"], stored["classes_dtype"])
            n_outputs = np.size(estimator.booster_.base_score_)
            indicator = stored["indicator_dtype"]
            # One score serves two classes, and two serve a softmax that saw only one.
            fits = len(values) == n_outputs or (
                indicator is None and {len(values), n_outputs} == {1, 2}
            )
            if not fits:
                raise ValueError(f"it has {len(values)} classes for {n_outputs} outputs")
            estimator._classes = Classes(values, None if indicator is None else _dtype(indicator))
            estimator.class_weight = _unpack(stored["class_weight"])
            if stored["has_default_objective"]:
                estimator.objective = None


def _are_plain(labels: Any) -> bool:
    return all(isinstance(label, str | int | float) for label in labels)


def _labels(listed: Any, dtype: str) -> Array:
    if not _are_plain(listed):
        raise ValueError("its classes are not all text, numbers or booleans")
    if dtype == "str":
        is_small = len(listed) * max(map(len, listed)) <= _MOST_PADDED
        values = np.array(listed, str if is_small else object)
    else:
        values = np.array(listed, _dtype(dtype))
    if values.tolist() != sorted(set(listed)):
        raise ValueError(f"its classes are out of order, or do not fit the type {dtype}")
    return values


def _dtype(name: str) -> np.dtype[Any]:
    known = {np.dtype(code).name: np.dtype(code) for code in "?bBhHiIqQefdgO"}
    if name not in known:
        raise ValueError(f"its classes have the unknown type {name!r}")
    return known[name]


def _pack(class_weight: Any) -> Any:
    """Write dicts as pairs, since JSON's keys would turn numbers into text."""
    if isinstance(class_weight, Mapping):
        return {"pairs": list(class_weight.items())}
    return [*map(_pack, class_weight)] if isinstance(class_weight, list | tuple) else class_weight


def _unpack(stored: Any) -> Any:
    if isinstance(stored, dict):
        return dict(stored["pairs"])
    return [*map(_unpack, stored)] if isinstance(stored, list) else stored
