"""XGBoost's plots."""

from os import PathLike
from typing import Any

from rboost._messages import require
from rboost.xgboost._booster import Booster
from rboost.xgboost._reports import as_dot

__all__ = ["plot_importance", "plot_tree", "to_graphviz"]


def plot_importance(
    booster: Any,
    ax: Any = None,
    *,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: str | PathLike[str] = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **bar_options: Any,
) -> Any:
    """Draw `Booster.get_score` of a booster or an estimator, or a dict, and return the `Axes`."""
    is_given = isinstance(booster, dict)
    scores = booster if is_given else _booster_of(booster).get_score(fmap, importance_type)
    if not scores:
        raise ValueError("the model has no splits, so no feature has an importance")
    names = sorted(scores, key=scores.__getitem__)[-(max_num_features or len(scores)) :]
    values, places = [scores[name] for name in names], range(len(names))
    ax = require("matplotlib.pyplot", "plot").subplots()[1] if ax is None else ax
    bars = ax.barh(places, values, height=height, **bar_options)
    if show_values:
        ax.bar_label(bars, [values_format.format(v=value) for value in values], padding=3)
    ax.set_yticks(places, names, parse_math=False)
    ax.set(xlim=xlim or (0, 1.1 * max(values)), ylim=ylim or (-1, len(names)))
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    ax.grid(grid)
    return ax


def plot_tree(
    booster: Any,
    fmap: str | PathLike[str] = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: Any = None,
    *,
    tree_idx: int = 0,
    max_depth: int | None = 6,
    **styles: Any,
) -> Any:
    """Draw the tree `tree_idx`, or `num_trees`, as `rboost.plot.tree` does, and return the `Axes`.

    That needs no Graphviz, so `rankdir` and the `styles` of `to_graphviz` have no effect.
    """
    from rboost import plot

    model = _booster_of(booster).copy()
    if fmap:
        model.feature_names = model._names(fmap)
    index = tree_idx if num_trees is None else num_trees
    return plot.tree(model.to_rboost(), index, max_depth=max_depth, ax=ax)


def to_graphviz(
    booster: Any,
    fmap: str | PathLike[str] = "",
    num_trees: int | None = None,
    *,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: dict[str, Any] | None = None,
    leaf_node_params: dict[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **graph_attributes: Any,
) -> Any:
    """Return the tree `tree_idx`, or `num_trees`, as a ``graphviz.Source``."""
    import graphviz  # type: ignore[import-not-found, import-untyped, unused-ignore]

    styles = {
        "graph": {"rankdir": rankdir or "TB", **graph_attributes},
        "split": condition_node_params or {},
        "leaf": leaf_node_params or {},
        "yes": {"color": yes_color or "blue"},
        "no": {"color": no_color or "red"},
    }
    nodes = _booster_of(booster)._nodes(fmap)[tree_idx if num_trees is None else num_trees]
    return graphviz.Source(as_dot(nodes, with_stats, styles))


def _booster_of(model: Any) -> Booster:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(booster, Booster):
        raise TypeError(f"expected a Booster or an estimator of rboost.xgboost, got {type(model)}")
    return booster
