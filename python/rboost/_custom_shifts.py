"""What a loss does as all the scores of an output move together.

A negated convex loss, such as a log-likelihood, is concave and falls both ways, so it has no
minimum. Nothing less proves a wrong sign: a sound loss may be negative, concave in parts, or fall
one way without end, and a ramp loss falls both ways before it levels off.
"""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from rboost._arrays import Floats
from rboost._dataset import Dataset

_DISTANCES = (0.0, 1.0, 6.0, 12.0, *(100.0**power for power in range(1, 12)))
# Log-odds of 12 are as good as certainty, and past them a loss often clips its probabilities.
_LOG_ODDS = _DISTANCES[:4]
# A slope, or a change in one, of this share of its terms' size may be float32 rounding.
_ROUNDING = 1e-5


class Shifts:
    """Tries shifts from `start`, each once. Both functions take one score for each output."""

    def __init__(
        self,
        start: Floats,
        mean_loss: Callable[[Floats], float],
        gradients: Callable[[Floats], Floats],
        data: Dataset,
    ) -> None:
        self._start, self._mean_loss, self._gradients = start, mean_loss, gradients
        self._data = data
        self._losses: dict[tuple[int, float], float] = {}
        self._slopes: dict[tuple[int, float], float | None] = {}

    def loss_is_upside_down(self, output: int, link: str) -> bool:
        """Whether the loss is one to maximise."""

        def slope(near: float, far: float) -> float:
            return (self._loss(output, far) - self._loss(output, near)) / (far - near)

        return _falls_both_ways(slope, link)

    def gradient_is_upside_down(self, output: int, link: str) -> bool:
        """Whether the gradient is that of a loss to maximise."""
        return _falls_both_ways(lambda _, far: self._slope(output, far) or 0.0, link)

    def gradients_cancel(self, far: float) -> bool:
        """Whether the gradients sum to 0 both near and `far`, as those of a ranking loss do."""
        for shift, output in product((1.0, far), range(len(self._start))):
            if self._slope(output, shift) is not None:
                return False
        return True

    def _moved(self, output: int, shift: float) -> Floats:
        return np.where(np.arange(len(self._start)) == output, self._start + shift, self._start)

    def _loss(self, output: int, shift: float) -> float:
        if (output, shift) not in self._losses:
            self._losses[output, shift] = self._mean_loss(self._moved(output, shift))
        return self._losses[output, shift]

    def _slope(self, output: int, shift: float) -> float | None:
        """Average the gradients by weight, or give None if they cancel without the weights."""
        if (output, shift) not in self._slopes:
            slopes = self._gradients(self._moved(output, shift))[output]
            with np.errstate(all="ignore"):
                sums = self._data._team.gather((slopes.sum(), np.abs(slopes).sum()))
                total, size = np.sum(sums, axis=0)
            cancel = abs(total) < _ROUNDING * size
            self._slopes[output, shift] = None if cancel else self._data._mean(slopes)
        return self._slopes[output, shift]


def _falls_both_ways(slope: Callable[[float, float], float], link: str) -> bool:
    """Whether a mean loss is concave and falls both ways, given its `slope` between two shifts.

    This goes downhill first and gives up where the slope eases. So a sound loss takes few calls,
    and is spared the far scores at which it might raise.
    """
    distances = _LOG_ODDS if link in ("logit", "softmax") else _DISTANCES
    downhill = -1 if slope(0.0, 1.0) > 0 else 1
    for side, last in ((downhill, 0.0), (-downhill, np.inf)):
        for near, far in pairwise(distances):
            rise = side * slope(side * near, side * far)
            if rise >= last + _ROUNDING * abs(last):
                return False
            if not np.isfinite(rise):
                break
            last = rise
        if last >= 0:
            return False
    return True
