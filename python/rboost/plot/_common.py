"""What the plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rboost._arrays import Array, Floats
from rboost._booster import Booster
from rboost._columns import Column
from rboost._dataset import Dataset
from rboost._features import Features
from rboost._inspection import one_line
from rboost._params import Parameters
from rboost._schema import Schema


def as_booster(model: Any) -> Booster:
    """Return the fitted `Booster` that `model` is or holds."""
    if not isinstance(model, Parameters) or not hasattr(model, "_require_fit"):
        raise TypeError(f"model must be a Booster or an rboost estimator, got {type(model)}")
    held = model._require_fit()
    return model if isinstance(model, Booster) else held


def column_of(X: Any, schema: Schema, position: int) -> Column:
    """Read the column of `X` that is the model's feature at `position`."""
    features = X._features if isinstance(X, Dataset) else Features(X)
    if schema.names and (names := schema.spelling(features.names)):
        position = names.index(schema.names[position])
    return features.column(position)


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> Axes:
    """Return `ax`, or new axes on a figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot  # Chooses a backend, which given axes do not need.

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def shortened(text: object, width: int = 40) -> str:
    """Fit a user's text on one line, keeping both its ends."""
    line = one_line(text)
    return (
        line if len(line) <= width else f"{line[: width - width // 3 - 1]}…{line[-(width // 3) :]}"
    )


def label_rows(ax: Axes, labels: Iterable[object]) -> None:
    """Name the rows 0, 1 and so on, from the top down."""
    texts = [shortened(label) for label in labels]
    ax.set_yticks(range(len(texts)), texts, parse_math=False)
    ax.set_ylim(max(len(texts), 1) - 0.4, -0.6)


def legend(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    """Add a legend in plain text."""
    # The labels come second, since matplotlib 3.8 drops those that start with "_".
    drawn = ax.legend([handle for handle, _ in entries], [""] * len(entries), edgecolor="none")
    for text, (_, label) in zip(drawn.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False)


def largest(values: Floats, count: int | None) -> Array:
    """Return the positions of the largest values, largest first."""
    if count is not None and count < 1:
        raise ValueError(f"max_features must be at least 1, or None for all, got {count}")
    return np.argsort(-values, kind="stable")[:count]


def one_output(values: Array, output: int | None, n_outputs: int) -> Array:
    """Choose along the output axis, which follows the rows if there are several outputs."""
    if output not in range(n_outputs) and (output is not None or n_outputs > 1):
        raise ValueError(f"choose an output= from 0 to {n_outputs - 1}, got {output!r}")
    return values if n_outputs == 1 else values[:, output]
