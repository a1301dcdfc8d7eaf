"""Objectives written in Python."""

import json
import numbers
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from rboost import _core
from rboost._arrays import Floats, as_array, as_numbers, as_rows, packed
from rboost._calling import BoundFunction, keep_temporaries
from rboost._core import MAX_OUTPUTS
from rboost._custom_shifts import Shifts
from rboost._dataset import Dataset
from rboost._differences import PRECISION, Differences, row_sums
from rboost._limits import check_size
from rboost._messages import warn
from rboost._scalars import choice

_LINKS = ("identity", "log", "logit", "softmax")
# A hessian below this share of the mean is next to none.
_SLIGHT = 1e-2
# Gradients that have shrunk to this share of their size at 0 have levelled off.
_LEVEL = 1e-6


@dataclass(frozen=True)
class Objective:
    """A loss of your own, from the loss alone, from its derivatives, or from both.

    Write it for one unweighted row. rboost applies the weights, solves the starting score, and
    copes with curvature that is zero, negative or badly scaled.

    Parameters
    ----------
    loss : callable, optional
        ``loss(y_true, raw, **extra)`` returns each row's loss. `raw` is the score before the link,
        of shape (n,) for one output and else (n, n_outputs). The mean loss is the default metric.
    gradient : callable, optional
        ``gradient(y_true, raw, **extra)`` returns the first and second derivatives by `raw`, in its
        shape. The second may be a scalar. By default they are differences of `loss`.
    link : {"identity", "log", "logit", "softmax"} or a sequence of the first three
        What the raw score is of the prediction, for all outputs or for each.
    n_outputs : int
        The number of scores for each row.
    name : str, optional
        The mean loss's name in `history_`. By default ``"loss"``.

    Examples
    --------
    >>> def pinball(y_true, raw):
    ...     return np.maximum(0.9 * (y_true - raw), 0.1 * (raw - y_true))
    >>> model = rboost.Booster(objective=rboost.Objective(loss=pinball))
    """

    loss: Callable[..., Any] | None = None
    gradient: Callable[..., Any] | None = None
    _: KW_ONLY
    link: str | Sequence[str] = "identity"
    n_outputs: int = 1
    name: str | None = None

    def __post_init__(self) -> None:
        functions = [function for function in (self.loss, self.gradient) if function is not None]
        if not functions or not all(map(callable, functions)):
            raise TypeError("Objective needs a function as loss=, as gradient=, or as both")
        if not isinstance(self.name, str | None):
            raise TypeError(f"name must be text, got {self.name!r}")
        if not isinstance(self.link, Collection):
            raise TypeError(f"link must be one of {_LINKS} or a list, got {self.link!r}")
        count: Any = self.n_outputs
        if not isinstance(count, numbers.Integral) or not 1 <= int(count) <= MAX_OUTPUTS:
            raise ValueError(f"n_outputs must be an integer from 1 to {MAX_OUTPUTS}, got {count!r}")
        allowed = _LINKS if isinstance(self.link, str) else _LINKS[:3]
        for link in self._links:
            choice("link", link, allowed)
        if len(self._links) != self.n_outputs:
            raise ValueError(
                f"link has {len(self._links)} entries, but n_outputs is {self.n_outputs}"
            )
        if self.link == "softmax" and self.n_outputs < 2:
            raise ValueError(
                "the softmax link needs n_outputs, the number of classes, of at least 2"
            )

    @property
    def _links(self) -> list[str]:
        return [self.link] * self.n_outputs if isinstance(self.link, str) else list(self.link)


class BoundObjective:
    """An `Objective` on the rows of one `Dataset`. Scores have the engine's shape, (k, n)."""

    def __init__(self, objective: Objective, data: Dataset) -> None:
        check_size((len(data._labels), objective.n_outputs))
        if not np.isfinite(data._labels).all():
            at = np.argwhere(~np.isfinite(data._labels))[0]
            row = data._targets.row_number(at[0])
            raise ValueError(f"labels must be finite, but row {row} of y has {data._labels[*at]}")
        self._objective = objective
        self._data = data
        self._loss = objective.loss and _BoundLoss(objective.loss, data)
        self._gradient = objective.gradient and BoundFunction(objective.gradient, data)
        self.differences = Differences(partial(_loss_terms, self._loss), data, objective._links)

    def columns_used(self) -> set[str]:
        """Name the per-row columns that reach the user's functions."""
        return {name for bound in (self._loss, self._gradient) if bound for name in bound.columns}

    def loss(self, scores: Floats) -> Floats:
        """Compute each row's loss."""
        return row_sums(_loss_terms(self._loss, scores))

    def derivatives(self, scores: Floats, output: int | None = None) -> tuple[Floats, Floats]:
        """Compute gradients and hessians, or with an `output`, at least its gradients."""
        if self._gradient is None:
            if output is None:
                return self.differences.derivatives(scores, to_shape_trees=True)
            return self.differences.slopes(scores, output), np.zeros((1, 1))
        raw, name = as_rows(scores), self._gradient.name
        returned = self._gradient(raw)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise TypeError(
                f"{name}() must return a pair (gradient, hessian), got {type(returned).__name__}. "
                "For a function that returns the loss, use rboost.Objective(loss=...)"
            )
        pair = []
        for what, values in zip(("gradient", "hessian"), returned, strict=True):
            array = _floats(values, f"the {what} from {name}()")
            if array.shape not in (raw.shape, scores.shape[::-1]) and (
                what == "gradient" or array.ndim
            ):
                raise ValueError(
                    f"the {what} from {name}() must have the shape {raw.shape}, got {array.shape}"
                )
            pair.append(packed(np.atleast_2d(array.T)))
        return pair[0], pair[1]

    def first_guess(self) -> Floats:
        """Choose where the search for the start sets out: 0, or among the labels if that is better.

        Far from the labels, a loss may be undefined, or have too little slope to follow.
        """
        zero, probe = np.zeros(self._objective.n_outputs), self.differences.probe
        margins, labels = self.constant(zero), np.atleast_2d(self._data._labels.T)
        near = zero - [np.median(*probe.take(margin)) for margin in margins]
        for output in range(len(zero) if len(labels) == len(zero) else 1):
            link = self._objective._links[output]
            if link == "identity":
                near[output] = np.median(*probe.take(labels[output] - margins[output]))
            elif link == "log" and (mean := self._data._mean(labels[output])) > 0:
                near[output] += np.log(mean)
        if self._loss is None:
            slopes = self.derivatives(margins)[0]
            return zero if np.isfinite(self._data._mean(slopes.sum(axis=0))) else near
        at_zero, at_near = self._mean_loss(zero), self._mean_loss(near)
        if not np.isfinite(at_zero):
            self._warn_if_raw_is_misread()
        is_better = at_near < at_zero - 1e-9 * abs(at_near) or not np.isfinite(at_zero)
        return near if is_better else zero

    def constant(self, start: Floats) -> Floats:
        """Give every row the same scores, plus its margin."""
        scores = np.repeat(start[:, None], len(self._data), axis=1)
        margin = self._data._margin
        return scores + margin if margin is not None and margin.shape == scores.shape else scores

    def shifts(self, start: Floats) -> Shifts:
        """Prepare to try constant scores around `start`."""
        return Shifts(
            start, self._mean_loss, lambda at: self.derivatives(self.constant(at))[0], self._data
        )

    def refuse_wrong_sign(self, shifts: Shifts) -> None:
        """Fail if the loss, or the gradient, is that of something to maximise."""
        for output, link in enumerate(self._objective._links):
            which = f" of output {output}" if self._objective.n_outputs > 1 else ""
            falls = f"falls ever further as the scores{which} go up, and as they go down"
            if self._loss and shifts.loss_is_upside_down(output, link):
                raise ValueError(
                    f"the loss {self._loss.name}() has the wrong sign: it {falls}. rboost "
                    "minimises the loss, so negate a log-likelihood or anything else to maximise"
                )
            if self._gradient and shifts.gradient_is_upside_down(output, link):
                raise ValueError(
                    f"the gradient from {self._gradient.name}() has the wrong sign: by it, the "
                    f"loss {falls}. Return the derivative of the loss to minimise, such as "
                    "raw - y_true for squared error, and take the arguments as (y_true, raw)"
                )

    def sloping_start(self, start: Floats) -> Floats:
        """Return `start`, with 0 for each output that has levelled off there.

        A bounded loss, such as Dice's, may be least where every score is extreme, and no tree would
        lead back from there. In a convex loss, the rows that pull against a move only pull harder.
        """
        mean, outputs = self._data._mean, np.arange(len(start))

        def slopes(scores: Floats, output: int) -> Floats:
            gradients: Floats = self.derivatives(self.constant(scores), output)[0][output]
            return gradients

        def is_level(output: int, zeroed: Floats) -> bool:
            """Whether rows that pull both ways at `zeroed` have all lost their slope at `start`."""
            at_zero = slopes(zeroed, output)
            weaker = np.minimum(mean(np.maximum(at_zero, 0)), mean(np.maximum(-at_zero, 0)))
            return bool(left[output] < _LEVEL * weaker < np.inf)

        left = [mean(np.abs(slopes(start, output))) for output in range(len(start))]
        # Coupled outputs, such as a softmax's, may regain their slopes only together.
        if len(start) > 1 and all(is_level(output, 0 * start) for output in range(len(start))):
            return np.zeros_like(start)
        alone = [is_level(at, np.where(outputs == at, 0.0, start)) for at in range(len(start))]
        return np.where(alone, 0.0, start)

    def to_engine(self, *, rescale: bool) -> _core.Callback:
        """Wrap the objective for the trainer."""
        keep_temporaries(len(self._data) * self._objective.n_outputs)
        guess = self.first_guess()
        if self._gradient is None:
            self.differences.refuse_coupled_rows(self.constant(guess))
            self._warn_if_rounded()
        shifts = self.shifts(guess)
        self.refuse_wrong_sign(shifts)
        links = self._objective._links
        link = json.dumps(links[0] if len(set(links)) == 1 else links)
        precision = PRECISION if self._gradient is None else 0.0
        if self._gradient and self._data._weights is not None:
            past_labels = 2 + 2 * np.abs(*self.differences.probe.take(self._data._labels)).max()
            # Weights unbalance gradients that cancel, and a search for their root would go on until
            # the scores were all rounding. A precision of 1 has it take any imbalance for error.
            precision = 1.0 if shifts.gradients_cancel(past_labels) else precision
        function = self._without_spikes if rescale and self._gradient else self.derivatives
        return _core.Callback(function, link, guess.tolist(), rescale, precision)

    def _without_spikes(self, scores: Floats, output: int | None) -> tuple[Floats, Floats]:
        """Zero an output's hessians if the rows with most of its gradient have next to none.

        A loss that is nearly straight at the scale of the labels has all its curvature in a few
        rows, and no leaf without one of them would meet `min_child_weight`.
        """
        gradients, hessians = self.derivatives(scores, output)
        if output is not None:
            return gradients, hessians
        each = np.broadcast_to(hessians, gradients.shape)
        slopes, bends = np.abs(self.differences.probe.take(gradients.T, each.T))
        with np.errstate(all="ignore"):  # The engine reports what is not finite.
            is_slight = bends < _SLIGHT * bends.mean(axis=0)
            is_spiky = (slopes * is_slight).sum(axis=0) > 0.5 * slopes.sum(axis=0)
            return gradients, hessians * ~is_spiky[:, None] if is_spiky.any() else hessians

    def _mean_loss(self, start: Floats) -> float:
        return self._data._mean(self.loss(self.constant(start)))

    def _warn_if_raw_is_misread(self) -> None:
        """Warn of a loss that needs a positive score where the link takes any."""
        assert self._loss is not None
        has_link = np.array(self._objective._links) != "identity"
        above, below = self._mean_loss(0.25 * has_link), self._mean_loss(-0.25 * has_link)
        if np.isfinite(above) and np.isnan(below):
            warn(
                f"the loss {self._loss.name}() is NaN where raw is negative, as if it took raw for "
                "the prediction. But raw is the score before the link: a mean under 'log' is "
                "np.exp(raw), and a probability under 'logit' is scipy.special.expit(raw)"
            )

    def _warn_if_rounded(self) -> None:
        assert self._loss is not None
        dtype = self._loss.last_dtype
        if dtype.kind == "f" and dtype.itemsize < 8:
            warn(
                f"the loss {self._loss.name}() returns {dtype}, whose differences are mostly "
                "rounding error; compute it in float64, or pass its derivatives as gradient="
            )


class _BoundLoss(BoundFunction):
    last_dtype: np.dtype[Any]
    """That of the last result, before it became float64."""


def _loss_terms(loss: _BoundLoss | None, scores: Floats) -> Floats:
    """Compute each row's loss, or its terms if the user's function leaves them unsummed."""
    assert loss is not None
    raw, name = as_rows(scores), loss.name
    returned = loss(raw)
    if isinstance(returned, tuple):
        raise TypeError(f"the loss {name}() returned a tuple; pass derivatives as gradient=")
    returned = as_array(returned, f"the loss from {name}()")
    losses, loss.last_dtype = _floats(returned, f"the loss from {name}()"), returned.dtype
    if losses.shape not in (raw.shape[:1], raw.shape, loss.labels.shape, (len(raw), 1)):
        raise ValueError(
            f"the loss {name}() must return one value for each row, of shape {raw.shape[:1]}, "
            f"but returned the shape {losses.shape}"
        )
    return losses


def _floats(values: Any, name: str) -> Floats:
    return as_numbers(as_array(values, name), name).astype(np.float64, copy=False)
