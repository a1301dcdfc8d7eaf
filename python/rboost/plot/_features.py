"""Plots of what a model makes of its features."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from rboost._arrays import Floats
from rboost._inspection import Importance, feature_names, threshold_text
from rboost.plot._common import (
    as_booster,
    axes,
    column_of,
    label_rows,
    largest,
    one_output,
    shortened,
)

_IMPORTANCE_LABELS = {"gain": "total gain", "cover": "total cover", "split": "number of splits"}
_MOST_LEVELS = 25
_LOW_TO_HIGH = ["#1e88e5", "#8e44ad", "#f0264f"]  # No grey between, which means no value.


def importances(
    model: Any, kind: Importance = "gain", *, max_features: int | None = 20, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each of the most used features, by ``"gain"``, ``"cover"`` or ``"split"``."""
    booster = as_booster(model)
    totals, names = booster.feature_importances(kind), feature_names(booster._require_fit().schema)
    shown = largest(totals, max_features)
    ax = _bars(ax, [names[at] for at in shown], totals[shown])
    ax.set_xlabel(_IMPORTANCE_LABELS[kind])
    return ax


def split_values(model: Any, feature: str | int, *, bins: int = 30, ax: Axes | None = None) -> Axes:
    """Draw a histogram of a feature's thresholds, or count how often each level goes left.

    Splits that only part the missing values from the others are left out.
    """
    booster = as_booster(model)
    schema = booster._require_fit().schema
    position = schema.position(feature, "feature")
    name, kind = shortened(feature_names(schema)[position]), schema.kinds.get(position, "number")
    splits = [(t, node) for t in booster.trees_ for node in np.flatnonzero(t.feature == position)]
    levels = Counter(level for t, node in splits for level in t.categories.get(int(node), ()))
    if levels:
        labels, counts = zip(*levels.most_common(_MOST_LEVELS), strict=True)
        ax = _bars(ax, labels, counts)
        ax.set_xlabel(f"splits on {name} that send the level left", parse_math=False)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return ax
    thresholds = np.array([t.threshold[node] for t, node in splits if node not in t.categories])
    thresholds = thresholds[np.abs(thresholds) < 1e300]  # Those next to ±inf have no place.
    if not len(thresholds):
        raise ValueError(f"the model has no threshold on the feature {feature!r}")
    ax = axes(ax)
    ax.hist(thresholds, bins=bins, edgecolor="white")
    ax.set_xlabel(f"threshold on {name}", parse_math=False)
    ax.set_ylabel("number of splits")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    if kind != "number":
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.xaxis.set_major_formatter(lambda value, _: threshold_text(value, kind))
    return ax


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: int | None = None,
    max_features: int | None = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's SHAP value for the features that matter most, coloured by feature value.

    Categories and missing values are grey. A model with several outputs needs `output`. A few
    thousand rows are plenty.
    """
    booster = as_booster(model)
    fitted = booster._require_fit()
    values = one_output(booster.shap_values(X), output, len(fitted.model.base_score))[:, :-1]
    if not len(values):
        raise ValueError("X has 0 rows, but at least 1 is required")
    schema, names = fitted.schema, feature_names(fitted.schema)
    shown = largest(np.abs(values).mean(axis=0), max_features)
    ax = axes(ax, 7.5, max(3, 1 + 0.4 * len(shown)))
    colours = LinearSegmentedColormap.from_list("", _LOW_TO_HIGH).with_extremes(bad="0.55")
    ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    for row, at in enumerate(shown.tolist()):
        column = column_of(X, schema, at)
        is_category = at in schema.levels or column.levels is not None
        ranks = np.full(len(values), np.nan) if is_category else _ranks(column.values)
        heights = row + _swarm(values[:, at])
        ax.scatter(values[:, at], heights, s=7, c=colours(ranks), linewidths=0, rasterized=True)
    label_rows(ax, [names[at] for at in shown])
    ax.set_xlabel("SHAP value: effect on the raw score")
    bar = ax.figure.colorbar(ScalarMappable(cmap=colours), ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("feature value (grey: category or missing)", labelpad=-12)
    return ax


def _bars(ax: Axes | None, labels: Any, lengths: Any) -> Axes:
    ax = axes(ax, height=max(2, 0.9 + 0.28 * len(labels)))
    bars = ax.barh(range(len(labels)), lengths)
    texts = [f"{length:,.0f}" if length >= 1000 else f"{length:.3g}" for length in lengths]
    ax.bar_label(bars, texts, padding=3, fontsize="small")
    ax.margins(x=0.12)
    label_rows(ax, labels)
    return ax


def _ranks(values: Floats) -> Floats:
    """Rank values from 0 to 1 among the distinct ones, so that outliers take no colours."""
    distinct = np.unique(values[~np.isnan(values)])
    ranks = np.searchsorted(distinct, values) / max(len(distinct) - 1, 1)
    return np.where(np.isnan(values), np.nan, ranks)


def _swarm(values: Floats) -> Floats:
    """Spread points up and down, by the root of how crowded their place is."""
    cells = (100 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.intp)
    crowding = np.bincount(cells)[cells] - 1
    spread = 0.4 * np.sqrt(crowding / max(crowding.max(), 1))
    offsets: Floats = np.random.default_rng(0).uniform(-spread, spread)
    return offsets
