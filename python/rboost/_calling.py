"""Calls a user's loss, gradient or metric with the per-row columns that it asks for."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rboost._arrays import Array, Floats, read_only
from rboost._dataset import Dataset


def name_of(function: Callable[..., Any]) -> str:
    """Name a function, a `functools.partial` or a callable object."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


class BoundFunction:
    """``function(y_true, scores, **columns)`` on the rows of one `Dataset`.

    It gets each `extra` column that it names, or all if it takes ``**extra``. It gets `qid`, and
    anything `offered`, only by naming them.
    """

    def __init__(
        self, function: Callable[..., Any], data: Dataset, **offered: Array | None
    ) -> None:
        self.name = name_of(function)
        self.labels = data._labels
        self._function = function
        named = {"qid": data._qid, **offered}
        self.columns: dict[str, Array | None] = {}
        for parameter in _parameters_after_scores(function):
            name, is_required = parameter.name, parameter.default is parameter.empty
            if parameter.kind is parameter.VAR_KEYWORD:
                self.columns |= data._extra
            elif name in data._extra:
                self.columns[name] = data._extra[name]
            elif named.get(name) is not None or (name in offered and is_required):
                self.columns[name] = named[name]
            elif is_required and parameter.kind is not parameter.VAR_POSITIONAL:
                advice = {
                    "qid": "qid=",
                    "sample_weight": "nothing: rboost applies the weights itself, so drop it",
                }
                raise TypeError(
                    f"{self.name}() needs {name!r}, which this data lacks. Give fit, and each "
                    f"evaluation Dataset, {advice.get(name, f'extra={{{name!r}: ...}}')}"
                )

    def on_rows(self, rows: Array) -> "BoundFunction":
        """Return the same function on some of the rows."""
        part = copy.copy(self)
        part.labels = read_only(self.labels[rows])
        part.columns = {
            name: None if values is None else read_only(values[rows])
            for name, values in self.columns.items()
        }
        return part

    def __call__(self, scores: Floats) -> Any:
        """Call the function. Searches try scores that overflow, so results are checked later."""
        with np.errstate(all="ignore"):
            return self._function(self.labels, read_only(scores), **self.columns)


def _parameters_after_scores(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # A compiled function may have no signature.
        return []
    try:
        taken = signature.bind_partial(None, None).arguments
    except TypeError:
        raise TypeError(f"{name_of(function)}() must take the labels and then the scores") from None
    return [parameter for name, parameter in signature.parameters.items() if name not in taken]
