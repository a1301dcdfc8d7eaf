"""A loss's derivatives, by central differences."""

from collections.abc import Callable

import numpy as np

from rboost._arrays import Array, Floats
from rboost._dataset import Dataset
from rboost._team import Probe

_EPSILON = np.finfo(np.float64).eps
# A step of this share of the loss's own scale keeps both truncation and rounding small.
_STEP = 2.0**-13
# As a share of the score.
_LEAST_STEP = 4 * _EPSILON
# A step over this share of |gradient| / |hessian| spans too much of the loss's curve.
_COARSE = 2.0**-7
_SHRINK = 2.0**-7
_MAX_SHRINKS = 12
_PROBE_ROWS = 2048
# Hessians that may be rounding error are worth two more calls once this share of rows has them.
_DOUBTFUL_SHARE = 0.01
# A loss is V-shaped if this share of its rows lie on straight sides of about equal slope. Its wide
# differences then reach this many median residuals to each side.
_STRAIGHT_SHARE = 0.8
_WIDE = 2.0
# So do those of a loss that is concave on this share of its rows.
_CONCAVE_SHARE = 0.5
# Only these bits of a difference are sure. Without the rest, equal derivatives come out equal.
_GRADIENT_BITS = 28
_HESSIAN_BITS = 16
PRECISION = 2.0 ** (1 - _GRADIENT_BITS)
"""The gap between neighbouring gradients, as a share of their size."""


def row_sums(terms: Floats) -> Floats:
    """Add up each row's terms, if there are several."""
    return terms.sum(axis=1) if terms.ndim == 2 else terms


class Differences:
    """Differentiates ``loss(scores)``, which maps the shape (k, n) to (n,), or to terms (n, m)."""

    def __init__(self, loss: Callable[[Floats], Floats], data: Dataset, links: list[str]) -> None:
        self._loss = loss
        self._links = links
        self._labels = data._labels
        self._steps: dict[int, float] = {}
        self._team, weights = data._team, data._weights
        counts = np.ones(len(data)) if weights is None else np.sign(weights)
        self._is_ignored = counts == 0
        if weights is not None and all(self._team.gather(not (weights % 1).any())):
            counts = weights
        # Spaced rows are enough to judge a scale. Integer weights count as repeated rows.
        self.probe = Probe(self._team, counts, _PROBE_ROWS)

    def derivatives(self, scores: Floats, *, to_shape_trees: bool = False) -> tuple[Floats, Floats]:
        """Return every output's gradients and hessians.

        The slope of a V-shaped loss says only which side a row is on, and that of a concave one is
        steepest for the rows that need it least. Trees are better shaped by a difference across the
        typical residual, which says how far off a row is. That comes with no curvature, so the
        leaves are searched on the true `slopes`.
        """
        centre = self._loss(scores).copy()
        pairs = [self._fine(scores, output, centre) for output in range(len(scores))]
        for output, (gradient, hessian) in enumerate(pairs):
            if to_shape_trees and self._needs_width(output, gradient, hessian):
                width = max(_WIDE * self._scale(scores, output), self._steps[output])
                with np.errstate(all="ignore"):
                    wide = self._sides(scores, output, width)[0]
                if all(self._team.gather((np.isfinite(wide) | self._is_ignored).all())):
                    pairs[output] = wide, np.zeros_like(hessian)
        gradients, hessians = zip(*pairs, strict=True)
        return (
            (gradients[0][None], hessians[0][None])
            if len(pairs) == 1
            else (np.array(gradients), np.array(hessians))
        )

    def slopes(self, scores: Floats, output: int) -> Floats:
        """Return one output's gradients, and zeros for the rest, by the step that served last."""
        gradients = np.zeros_like(scores)
        step = self._steps.get(output) or self._first_step(scores, output)
        with np.errstate(all="ignore"):
            gradients[output] = self._sides(scores, output, step)[0]
        return gradients

    def refuse_coupled_rows(self, scores: Floats) -> None:
        """Fail if one row's loss depends on another's score, which differences cannot follow."""
        random = np.random.default_rng(0)
        steps = np.array([[self._first_step(scores, index)] for index in range(len(scores))])
        scores = scores + 64 * steps * random.standard_normal(scores.shape)
        still = random.random(scores.shape[1]) < 0.5
        before = row_sums(self._loss(scores)).copy()
        after = row_sums(self._loss(np.where(still, scores, scores + 512 * steps)))
        with np.errstate(all="ignore"):
            changed = still & (np.abs(after - before) > 1e-12 * np.abs(before))
        if changed.any():
            raise ValueError(
                f"the loss of row {changed.argmax()} changed when only other rows' scores did, so "
                "it cannot be differentiated row by row; pass its derivatives as gradient="
            )

    def _first_step(self, scores: Floats, output: int) -> float:
        return _STEP * self._scale(scores, output)

    def _scale(self, scores: Floats, output: int) -> float:
        """Follow the spread of the residuals under an identity link; else the scale is 1."""
        scale = 1.0
        if self._links[output] == "identity":
            labels, raw = self.probe.take(self._labels, scores[output])
            labels = labels.reshape(len(raw), -1)
            column = output if labels.shape[1] == len(scores) else 0
            residuals = np.abs(labels[:, column] - raw)
            if residuals.any():
                # The quantiles keep the step from following residuals that are nearly exact, as
                # those of a label that nearly all rows share can be.
                distinct = residuals[np.unique(labels[:, column], return_index=True)[1]]
                large = max(np.quantile(some, 0.95) for some in (residuals, distinct))
                scale = max(np.median(residuals[residuals > 0]), 1e-3 * large)
        return float(scale)

    def _fine(self, scores: Floats, output: int, centre: Floats) -> tuple[Floats, Floats]:
        """Differentiate by one output, with a shorter step for as long as it proves too long."""
        step = self._first_step(scores, output)
        size = np.abs(scores[output])
        with np.errstate(all="ignore"):
            for _ in range(_MAX_SHRINKS):
                self._steps[output] = step
                gradient, total, steps, moving = self._sides(scores, output, step)
                middle = row_sums(centre[..., moving])
                bend = total - 2 * middle
                # A bend within the rounding of the three losses is no curvature at all.
                noise = 16 * _EPSILON * np.abs(total)
                bend[np.abs(bend) <= noise] = 0
                hessian = _rounded(bend / steps / steps, _HESSIAN_BITS)
                # One within the rounding of the scores is real only if a longer step agrees. It is
                # in a loss of y - raw, which is exact however far from 0 the labels lie.
                noise += 16 * _EPSILON * np.abs(gradient) * size
                is_doubtful = (np.abs(bend) <= noise) & (bend != 0)
                if np.mean(*self.probe.take(is_doubtful)) > _DOUBTFUL_SHARE:
                    is_doubtful &= ~self._holds_further_out(hessian, scores, output, centre)
                hessian[is_doubtful] = 0
                if not self._is_coarse(step, size, gradient, hessian, middle):
                    break
                step *= _SHRINK
                if not self._gains_by(step, scores, output, gradient):
                    break
        return gradient, hessian

    def _sides(
        self, scores: Floats, output: int, step: float | Floats
    ) -> tuple[Floats, Floats, Floats, Array | slice]:
        """Return the gradient, the sum of the losses a step to each side, and each row's step.

        Last come the terms that this output moves. Only they count, since the rounding of a far
        larger term would drown them.
        """
        raw = scores[output]
        # Each row's step is rounded to one that its score can take exactly.
        size = np.abs(raw)
        steps = (size + np.maximum(step, _LEAST_STEP * size)) - size

        def loss_at(moved: Floats) -> Floats:
            others = scores[:output], scores[output + 1 :]
            return self._loss(
                moved[None] if len(scores) == 1 else np.vstack([others[0], moved, others[1]])
            )

        above, below = loss_at(raw + steps).copy(), loss_at(raw - steps)
        moving: Array | slice = slice(None)
        if above.ndim == 2:
            moving = np.any(self._team.gather((above != below).any(axis=0)), axis=0)
        above, below = row_sums(above[..., moving]), row_sums(below[..., moving])
        gradient = _rounded((above - below) / (2 * steps), _GRADIENT_BITS)
        return gradient, above + below, steps, moving

    def _holds_further_out(
        self, hessian: Floats, scores: Floats, output: int, centre: Floats
    ) -> Array:
        """Whether each row has about the same hessian by a step four times as long."""
        step = 4 * np.maximum(self._steps[output], _LEAST_STEP * np.abs(scores[output]))
        _, total, steps, moving = self._sides(scores, output, step)
        further = (total - 2 * row_sums(centre[..., moving])) / steps / steps
        return np.abs(further - hessian) < 0.25 * np.abs(hessian)

    def _needs_width(self, output: int, gradient: Floats, hessian: Floats) -> bool:
        """Whether the loss is V-shaped or mostly concave."""
        if self._links[output] != "identity":
            return False
        slopes, bends = self.probe.take(gradient, hessian)
        rising, falling = slopes[(bends == 0) & (slopes > 0)], -slopes[(bends == 0) & (slopes < 0)]
        is_v_shaped = (
            len(rising) + len(falling) > _STRAIGHT_SHARE * len(slopes)
            and len(rising) > 0
            and len(falling) > 0
            and 0.8 < rising.mean() / falling.mean() < 1.25
        )
        return bool(is_v_shaped or np.mean(bends < 0) > _CONCAVE_SHARE)

    def _is_coarse(
        self, step: float, size: Floats, gradient: Floats, hessian: Floats, centre: Floats
    ) -> bool:
        size, gradient, hessian, centre = self.probe.take(size, gradient, hessian, centre)
        rows = np.isfinite(centre)
        if not rows.any() or step * _SHRINK < 1e3 * _EPSILON * size[rows].mean():
            return False
        slope, bend = np.abs(gradient[rows]), np.abs(hessian[rows])
        # Rows on a kink look coarse at any step, so most rows must agree, or one must overflow.
        most_agree = np.mean((step * bend > _COARSE * slope) & (slope > 0)) > 0.5
        # Nor may the shorter step lose the other rows' slopes in the rounding of their losses.
        has_room = step * _SHRINK * slope.sum() > 1e6 * _EPSILON * np.abs(centre[rows]).sum()
        return bool((most_agree and has_room) or not np.isfinite(slope + bend).all())

    def _gains_by(self, step: float, scores: Floats, output: int, gradient: Floats) -> bool:
        """Whether a shorter `step` changes the gradient by more than rounding does.

        A noisy loss looks coarse at any step, and so do rows on a kink, as tied labels are.
        """
        pair = [self._sides(scores, output, each)[0] for each in (step, 1.1 * step)]
        long, short, twin = self.probe.take(gradient, *pair)
        change, noise = np.abs(short - long).sum(), np.abs(short - twin).sum()
        return bool(noise < change / 4 or not np.isfinite(change))


def _rounded(values: Floats, bits: int) -> Floats:
    """Round to `bits` significant bits, by Veltkamp's splitting."""
    split = values * (2.0 ** (53 - bits) + 1)
    return split - (split - values)
