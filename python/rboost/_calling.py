"""Calls a user's loss, gradient or metric with the per-row columns that it asks for."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rboost._arrays import Array, Floats, read_only
from rboost._dataset import Dataset
from rboost._rows import group_numbers

# About how many arrays the size of the scores a loss and its differences hold at once.
_TEMPORARIES = 16
# glibc takes no notice of a block past 32 MiB.
_LARGEST_BLOCK = 31 << 20


def keep_temporaries(n_scores: int) -> None:
    """Have the C allocator reuse a function's temporary arrays from one call to the next.

    glibc hands free memory back to the system once there is twice as much as the largest block
    that it has freed. Faulting it in again in every round can take longer than the trees. So this
    frees one large block, whose pages are never touched.
    """
    np.empty(min(_TEMPORARIES * 8 * n_scores, _LARGEST_BLOCK), np.uint8)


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
        self._qid = data._qid
        self._may_couple_rows = not data._team.is_alone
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
                    "y_true": "nothing: pass the metric's own function, not a scikit-learn scorer",
                    "sample_weight": "nothing: rboost applies the weights itself, so drop it",
                }
                raise TypeError(
                    f"{self.name}() needs {name!r}, which this data lacks. Give fit, and each "
                    f"evaluation Dataset, {advice.get(name, f'extra={{{name!r}: ...}}')}"
                )

    def __call__(self, scores: Floats) -> Any:
        """Call the function. Searches try scores that overflow, so results are checked later."""
        with np.errstate(all="ignore"):
            try:
                returned = self._function(self.labels, read_only(scores), **self.columns)
            except AttributeError as error:
                if error.name != "get_label":
                    raise
                raise TypeError(
                    f"{self.name}() is called with two arrays, the labels and then the scores. "
                    "For a function of (predt, dtrain), train with rboost.xgboost"
                ) from error
            if self._may_couple_rows:
                returned = copy.deepcopy(returned)  # The function may reuse its arrays.
                self._refuse_coupled_rows(scores, returned)
                # Equal scores would hide a dependence on the others' scores.
                self._may_couple_rows = bool((scores == scores[0]).all())
        return returned

    def _refuse_coupled_rows(self, scores: Floats, whole: Any) -> None:
        """Fail if half the rows, or half the queries, get other results without the rest."""
        is_pair = isinstance(whole, tuple | list) and len(whole) == 2
        if not is_pair and np.ndim(whole) == 0:
            return  # The caller has its own words for this.
        n_rows = len(scores)
        groups = np.arange(n_rows) if self._qid is None else group_numbers(self._qid, "qid", n_rows)
        rows = np.flatnonzero(groups <= np.quantile(groups, 0.5, method="lower"))

        def some(values: Any) -> Any:
            is_per_row = np.shape(values)[:1] == (n_rows,)
            return read_only(np.asarray(values)[rows]) if is_per_row else values

        columns = {name: some(values) for name, values in self.columns.items()}
        part = self._function(some(self.labels), some(scores), **columns)
        for expected, found in zip(whole, part, strict=True) if is_pair else [(whole, part)]:
            expected = some(expected)
            is_comparable = np.shape(expected) == np.shape(found)
            if is_comparable and not np.allclose(expected, found, 1e-9, 0, equal_nan=True):
                raise ValueError(
                    f"what {self.name}() gives a row depends on other rows, so it cannot be "
                    "computed across workers. Pass what it needs of them as extra columns"
                )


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
