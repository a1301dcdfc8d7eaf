"""Plots of how well a model fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rboost._arrays import Floats, as_outputs
from rboost._cv import CVResult
from rboost._dataset import Dataset
from rboost._inspection import feature_names
from rboost._messages import counted, unknown
from rboost.plot._common import as_booster, axes, column_of, legend, one_output, shortened

_CALIBRATION_GROUPS = 10


def learning_curve(model: Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a metric, by default the last, on each evaluation set, and mark the best round.

    For the result of `rboost.cv`, draw the mean within a band of one standard deviation.
    """
    curves: dict[str, Any]
    if isinstance(model, CVResult):
        curves = {"train": model.train_mean, "valid": model.mean}
        spreads, best = {"train": model.train_std, "valid": model.std}, model.best_iteration
    else:
        booster = as_booster(model)
        curves, spreads, best = booster.history_, {}, booster.best_iteration_
    curves = {name: metrics for name, metrics in curves.items() if metrics}
    if not curves:
        raise ValueError("the model has no history: fit it with an eval_set and a metric")
    known = [*[*curves.values()][-1]]
    metric = known[-1] if metric is None else metric
    if metric not in known:
        raise ValueError(unknown("metric", metric, known))
    ax = axes(ax)
    entries: list[tuple[Any, str]] = []
    for name, metrics in curves.items():
        values = np.asarray(metrics[metric])
        (line,) = ax.plot(values, label=name)
        entries.append((line, shortened(name)))
        if name in spreads:
            low, high = values - spreads[name][metric], values + spreads[name][metric]
            ax.fill_between(range(len(values)), low, high, color=line.get_color(), alpha=0.2, lw=0)
    if best is not None:
        mark = ax.axvline(best, color="0.4", linestyle="--", linewidth=1)
        entries.append((mark, f"best: round {best}, {values[best]:.5g}"))
    ax.set_xlabel("round")
    ax.set_ylabel(shortened(metric), parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, entries)
    return ax


def predictions(
    model: Any, X: Any, y: Any = None, *, output: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the truth against the prediction, with the diagonal on which they agree.

    For classes that is a calibration curve: the share of the class in ten groups of rows, against
    their mean probability. A model with several outputs needs `output`.
    """
    booster = as_booster(model)
    n_outputs = len(booster._require_fit().model.base_score)
    every = booster.predict(X)
    predicted = one_output(every, output, n_outputs)
    truth = _truth(model, X, y, every, output)
    ax = axes(ax, 5, 5)
    if np.isin(truth, (0, 1)).all() and 0 <= predicted.min() <= predicted.max() <= 1:
        edges = np.quantile(predicted, np.linspace(0, 1, _CALIBRATION_GROUPS + 1)[1:-1])
        groups = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
        means = [np.bincount(groups, each) / np.bincount(groups) for each in (predicted, truth)]
        ax.plot(*means, marker="o")
        ax.set(xlabel="predicted probability", ylabel="observed share")
    else:
        ax.scatter(predicted, truth, **_dots(len(truth)))
        ax.set(xlabel="prediction", ylabel="truth")
    limits = (*ax.get_xlim(), *ax.get_ylim())
    span = (min(limits), max(limits))
    ax.plot(span, span, color="0.4", linestyle="--", linewidth=1)
    ax.set(xlim=span, ylim=span, aspect="equal")
    return ax


def staged_predictions(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    feature: str | int = 0,
    rounds: Sequence[int] | None = None,
    output: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictions along one numeric feature after several numbers of rounds, over `y`.

    Rows with the same value of the feature are averaged, and if the model has other features, so
    are neighbours. By default there are up to five stages, from the first round to the last.
    """
    booster = as_booster(model)
    fitted = booster._require_fit()
    schema, position = fitted.schema, fitted.schema.position(feature, "feature")
    if position in schema.kinds:
        raise ValueError(f"feature {feature!r} is a {schema.kinds[position]}: choose a number")
    final = booster.predict(X)
    x, name = column_of(X, schema, position).values, feature_names(schema)[position]
    rows = np.flatnonzero(np.isfinite(x))
    places = x[rows]
    if schema.n_features > 1 and len(np.unique(places)) > 50:
        places = np.searchsorted(np.quantile(places, np.linspace(0, 1, 50)), places)
    groups = np.unique(places, return_inverse=True)[1]

    def averaged(values: Floats) -> Floats:
        return np.bincount(groups, values[rows]) / np.bincount(groups)

    if rounds is None:
        last = booster.n_rounds_
        rounds = np.unique(np.geomspace(1, last, 5).round()).astype(int).tolist() if last else [0]
    stages = [
        one_output(booster.predict(X, n_rounds=count), output, len(fitted.model.base_score))
        for count in rounds
    ]
    ax = axes(ax)
    if y is not None or isinstance(X, Dataset):
        ax.scatter(x, _truth(model, X, y, final, output), color="0.7", **_dots(len(x)))
    colours = colormaps["viridis"](np.linspace(0.85, 0, len(stages)))
    style = "steps-mid" if schema.n_features == 1 else "default"
    entries = [
        (
            ax.plot(averaged(x), averaged(stage), color=colour, drawstyle=style)[0],
            counted(count, "round"),
        )
        for count, stage, colour in zip(rounds, stages, colours, strict=True)
    ]
    ax.set_xlabel(shortened(name), parse_math=False)
    ax.set_ylabel("prediction" if schema.n_features == 1 else "mean prediction")
    legend(ax, entries)
    return ax


def _truth(model: Any, X: Any, y: Any, predicted: Floats, output: int | None) -> Floats:
    """Return what one output predicts: a label column, or whether each row is of its class."""
    y = X._labels if y is None and isinstance(X, Dataset) else y
    if y is None:
        raise ValueError("y is needed, unless X is a Dataset")
    if classes := getattr(model, "_classes", None):
        y = classes.encode(classes.read(y))
    columns = as_outputs(y, "y", len(predicted))
    if predicted.ndim == 2 and len(columns) == 1 and np.allclose(predicted.sum(axis=1), 1):
        columns = (columns == output).astype(np.float64)
    truth: Floats = columns[(output or 0) if len(columns) > 1 else 0]
    return truth


def _dots(count: int) -> dict[str, Any]:
    """Style a scatter plot, so that a crowd shows its density."""
    alpha = float(np.clip(15 / np.sqrt(count), 0.05, 0.8))
    return {"s": 9, "alpha": alpha, "linewidths": 0, "rasterized": True}
