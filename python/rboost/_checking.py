"""Compares hand-written derivatives with their loss."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rboost._arrays import Floats, as_array, as_outputs
from rboost._custom import BoundObjective, Objective
from rboost._dataset import Dataset

# Differences are good to about 1e-6, but poor on a kink, where a few rows may lie.
_TOLERANCE = 1e-3
_KINK_SHARE = 0.01
_LEAST_ROWS = 400
_MOST_DRAWS = 50


def check_objective(
    objective: Objective,
    y: Any,
    *,
    raw: Any = None,
    qid: Any = None,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Check an objective's hand-written derivatives against differences of its loss.

    An objective with only a loss, or only derivatives, has its shapes and values checked.

    Parameters
    ----------
    objective : Objective
        Usually one with both `loss` and `gradient`.
    y : array of shape (n,) or (n, k)
        Labels like those that it will be fitted on.
    raw : array of shape (n,) or (n, n_outputs), optional
        The raw scores to check at. By default they are scattered around the labels.
    qid, extra
        As for `Dataset`.

    Raises
    ------
    ValueError
        Saying what is wrong: a sign, a factor, a shape, or a value that is not finite.
    """
    if not isinstance(objective, Objective):
        raise TypeError(
            "check_objective needs the loss to compare with: "
            f"pass rboost.Objective(loss=..., gradient=...), not {objective!r}"
        )
    n_rows = len(np.atleast_1d(as_array(y, "y")))
    data = Dataset(np.empty((n_rows, 0)), y, qid=qid, extra=extra)
    bound = BoundObjective(objective, data)
    # A loss that overflows at scores like the labels takes them as logs, whatever its link says.
    if objective.loss is not None and np.isinf(bound.loss(next(_scattered(objective, data)))).any():
        objective = replace(objective, link="log")
        bound = BoundObjective(objective, data)
    draws = list(_scattered(objective, data)) if raw is None else [as_outputs(raw, "raw", n_rows)]
    if len(draws[0]) != objective.n_outputs:
        raise ValueError(f"raw must have {objective.n_outputs} columns, got {len(draws[0])}")
    scores = np.hstack(draws)

    def describe(output: int, at: int) -> str:
        return (
            f"row {at % n_rows} (y_true={data._labels[at % n_rows]}, raw={scores[output, at]:.6g})"
        )

    def require_finite(name: str, values: Floats) -> None:
        if not np.isfinite(values).all():
            output, at = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"the {name} is not finite: it is {values[output, at]} at {describe(output, at)}"
            )

    if objective.loss is not None:
        require_finite("loss", np.hstack([bound.loss(draw) for draw in draws])[None])
        bound.differences.refuse_coupled_rows(draws[0])
    given = np.concatenate(
        [np.broadcast_arrays(*bound.derivatives(draw)) for draw in draws], axis=2
    )
    names = ("gradient", "hessian")
    for name, values in zip(names, given, strict=True):
        require_finite(name, values)
    if objective.loss is None or objective.gradient is None:
        bound.refuse_wrong_sign(bound.shifts(bound.first_guess()))
        return

    expected = np.concatenate([bound.differences.derivatives(draw) for draw in draws], axis=2)
    faults = []
    for order, output in np.ndindex(2, objective.n_outputs):
        found, right = given[order, output], expected[order, output]
        # A loss with no curvature has no hessian to get wrong, and rboost does not need one.
        if (order == 0 or np.mean(right != 0) > _KINK_SHARE) and (fault := _compare(found, right)):
            at = np.abs(found - right).argmax()
            which = f" of output {output}" if objective.n_outputs > 1 else ""
            faults.append(
                f"the {names[order]}{which} {fault}: at {describe(output, at)} it is "
                f"{found[at]:.6g}, but the loss implies {right[at]:.6g}"
            )
    if faults:
        raise ValueError("\n".join(faults))
    bound.refuse_wrong_sign(bound.shifts(bound.first_guess()))


def _scattered(objective: Objective, data: Dataset) -> Iterator[Floats]:
    """Draw scores on both sides of the labels, often enough that few labels still test much."""
    labels = np.atleast_2d(data._labels.T)
    random = np.random.default_rng(0)
    centre, spread = np.zeros(objective.n_outputs), np.ones(objective.n_outputs)
    is_paired = len(labels) == objective.n_outputs
    for output, link in enumerate(objective._links if is_paired else objective._links[:1]):
        if link == "identity":
            centre[output], spread[output] = labels[output].mean(), labels[output].std() or 1.0
        elif link == "log" and labels[output].mean() > 0:
            centre[output] = np.log(labels[output].mean())
    for _ in range(min(_MOST_DRAWS, -(-_LEAST_ROWS // len(data)))):
        noise = random.standard_normal((objective.n_outputs, len(data)))
        yield centre[:, None] + spread[:, None] * noise


def _agree(found: Floats, right: Floats) -> bool:
    scale = np.abs(right) + 1e-2 * np.quantile(np.abs(right), 0.75) + 1e-9 * np.abs(right).max()
    return bool(np.mean(np.abs(found - right) > _TOLERANCE * scale) <= _KINK_SHARE)


def _compare(found: Floats, right: Floats) -> str | None:
    """Say how `found` differs from `right`, if it does."""
    if _agree(found, right):
        return None
    if _agree(-found, right):
        return "has the wrong sign"
    factor = np.median(found[right != 0] / right[right != 0]) if right.any() else 0
    if factor and _agree(found / factor, right):
        sign = "has the wrong sign and " if factor < 0 else ""
        return f"{sign}is off by a factor of {abs(factor):.4g}"
    return "does not match the loss"
