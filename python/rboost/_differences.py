"""A loss's derivatives, by central differences."""

from collections.abc import Callable

import numpy as np

from rboost._arrays import Floats
from rboost._dataset import Dataset

_EPSILON = np.finfo(np.float64).eps
# A step of this share of the loss's own scale keeps both truncation and rounding small.
_STEP = 2.0**-13
# A step over this share of |gradient| / |hessian| spans too much of the loss's curve.
_COARSE = 2.0**-7
_SHRINK = 2.0**-7
_MAX_SHRINKS = 12


class Differences:
    """Differentiates ``loss(scores)``, which maps the shape (k, n) to (n,)."""

    def __init__(self, loss: Callable[[Floats], Floats], data: Dataset, links: list[str]) -> None:
        self._loss = loss
        self._links = links
        self._labels = data._labels
        # Spaced rows are enough to judge a scale.
        counted = np.arange(len(data)) if data._weights is None else np.flatnonzero(data._weights)
        self._probe = counted[:: max(1, len(counted) // 2048)]

    def derivatives(self, scores: Floats, output: int | None = None) -> tuple[Floats, Floats]:
        """Return the gradients and hessians of every output, or of one and zeros for the rest."""
        gradients, hessians = np.zeros_like(scores), np.zeros_like(scores)
        centre = self._loss(scores).copy()
        with np.errstate(all="ignore"):
            for index in range(len(scores)) if output is None else [output]:
                step = self._first_step(scores, index)
                for _ in range(_MAX_SHRINKS):
                    gradients[index], hessians[index] = self._along(scores, index, step, centre)
                    if not self._is_coarse(
                        step, scores[index], gradients[index], hessians[index], centre
                    ):
                        break
                    step *= _SHRINK
        return gradients, hessians

    def refuse_coupled_rows(self, scores: Floats) -> None:
        """Fail if one row's loss depends on another's score, which differences cannot follow."""
        random = np.random.default_rng(0)
        steps = np.array([[self._first_step(scores, index)] for index in range(len(scores))])
        scores = scores + 64 * steps * random.standard_normal(scores.shape)
        still = random.random(scores.shape[1]) < 0.5
        before = self._loss(scores).copy()
        after = self._loss(np.where(still, scores, scores + 512 * steps))
        with np.errstate(all="ignore"):
            changed = still & (np.abs(after - before) > 1e-12 * np.abs(before))
        if changed.any():
            raise ValueError(
                f"the loss of row {changed.argmax()} changed when only other rows' scores did, so "
                "it cannot be differentiated row by row; pass its derivatives as gradient="
            )

    def _first_step(self, scores: Floats, output: int) -> float:
        """Follow the spread of the residuals under an identity link; else the scale is 1."""
        scale = 1.0
        if self._links[output] == "identity":
            labels = self._labels[self._probe].reshape(len(self._probe), -1)
            column = output if labels.shape[1] == len(scores) else 0
            residuals = np.abs(labels[:, column] - scores[output, self._probe])
            if residuals.any():
                # The mean keeps the step from following residuals that are already nearly exact.
                scale = max(
                    np.median(residuals[residuals > 0]), 1e-3 * np.quantile(residuals, 0.95)
                )
        return float(np.ldexp(_STEP, np.frexp(scale)[1]))

    def _along(
        self, scores: Floats, output: int, step: float, centre: Floats
    ) -> tuple[Floats, Floats]:
        raw = scores[output]
        # Each row's step is rounded to one that its score can take exactly.
        size = np.abs(raw)
        steps = (size + np.maximum(step, 4 * _EPSILON * size)) - size
        sides = []
        for moved in (raw + steps, raw - steps):
            trial = (
                moved[None]
                if len(scores) == 1
                else np.vstack([scores[:output], moved, scores[output + 1 :]])
            )
            sides.append(self._loss(trial) - centre)
        above, below = sides
        gradient = (above - below) / (2 * steps)
        bend = above + below
        # A bend within the rounding of the three losses is no curvature at all.
        bend[
            np.abs(bend)
            <= 16 * _EPSILON * (np.abs(centre) + np.abs(above) + np.abs(gradient) * size)
        ] = 0
        return gradient, bend / steps / steps

    def _is_coarse(
        self, step: float, raw: Floats, gradient: Floats, hessian: Floats, centre: Floats
    ) -> bool:
        rows = self._probe[np.isfinite(centre[self._probe])]
        slope, bend = np.abs(gradient[rows]), np.abs(hessian[rows])
        if not len(rows) or step * _SHRINK < 1e3 * _EPSILON * np.abs(raw[rows]).mean():
            return False
        # Rows on a kink look coarse at any step, so most rows must agree, or one must overflow.
        return bool(
            np.mean((step * bend > _COARSE * slope) & (slope > 0)) > 0.5
            or not np.isfinite(slope + bend).all()
        )
