"""What the trees hold, for people to read: importances, text and a table."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from rboost._arrays import Floats
from rboost._fitted import Fitted
from rboost._scalars import choice
from rboost._schema import Schema
from rboost._tree import Tree, Trees

Importance: TypeAlias = Literal["gain", "cover", "split"]


def feature_names(schema: Schema) -> list[str]:
    """Name the features. An array's are x0, x1 and so on, as in scikit-learn."""
    return schema.names or [f"x{position}" for position in range(schema.n_features)]


def one_line(text: object) -> str:
    """Show line breaks and other control characters as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def importances(fitted: Fitted, kind: Importance, normalize: bool) -> Floats:
    """Add up each feature's splits."""
    choice("kind of importance", kind, get_args(Importance))
    totals = np.zeros(fitted.schema.n_features)
    for index in range(fitted.model.n_trees):
        nodes = fitted.model.tree(index)
        splits = nodes["left"] >= 0
        np.add.at(totals, nodes["feature"][splits], 1 if kind == "split" else nodes[kind][splits])
    return totals / totals.sum() if normalize and totals.any() else totals


def question(tree: Tree, node: int, schema: Schema, max_levels: int | None = None) -> str:
    """Word what holds of a split's feature on its left, such as ``< 3.5``."""
    if node in tree.categories:
        levels = tree.categories[node]
        shown = [one_line(level) for level in levels[:max_levels]]
        if len(shown) < len(levels):
            shown.append(f"and {len(levels) - len(shown)} more")
        return f"in {{{', '.join(shown)}}}" if levels else "is missing"
    threshold = float(tree.threshold[node])
    if threshold == -np.inf:
        return "is missing"
    return f"< {threshold_text(threshold, schema.kinds.get(int(tree.feature[node]), 'number'))}"


def threshold_text(threshold: float, kind: str) -> str:
    """Write a threshold as a number, a date or a time."""
    if kind == "number" or not abs(threshold) < 2**62:
        # Six digits, and more for large values, whose whole part may matter, as a timestamp's does.
        return (
            f"{threshold:.1f}".removesuffix(".0")
            if 1e5 <= abs(threshold) < 1e16
            else f"{threshold:.6g}"
        )
    if kind in ("duration", "time"):
        return str(np.timedelta64(round(threshold), "us").item())
    moment = np.datetime_as_string(np.datetime64(round(threshold), "us"), unit="auto")
    return str(moment).replace("T", " ") + (" UTC" if kind == "zoned datetime" else "")


def walk(tree: Tree, max_depth: int | None = None) -> Iterator[tuple[int, int, int]]:
    """Yield each node with its parent and depth: a node, then its left side, then its right."""
    waiting = [(0, -1, 0)]
    while waiting:
        node, _, depth = entry = waiting.pop()
        yield entry
        if tree.left[node] >= 0 and depth != max_depth:
            waiting += [(int(side[node]), node, depth + 1) for side in (tree.right, tree.left)]


def dump(fitted: Fitted, index: int | None) -> str:
    """Write one tree, or the start and all the trees, as indented text."""
    trees, names = Trees(fitted.model, fitted.schema), feature_names(fitted.schema)
    start = ", ".join(f"{score:.6g}" for score in fitted.model.base_score)
    lines = [f"base score {start}"] if index is None else []
    for position in range(len(trees)) if index is None else [trees._position(index)]:
        tree = trees[position]
        has_outputs = len(fitted.model.base_score) > 1
        lines.append(f"tree {position}" + (f", output {tree.output}" if has_outputs else ""))
        for node, parent, depth in walk(tree):
            answer = "" if parent < 0 else "yes: " if tree.left[parent] == node else "no: "
            if tree.left[node] < 0:
                content = f"leaf {tree.value[node]:+.6g}  ("
            else:
                content = (
                    f"{one_line(names[tree.feature[node]])} {question(tree, node, fitted.schema)}?"
                    f"  (missing: {'yes' if tree.missing_left[node] else 'no'}, "
                    f"gain {tree.gain[node]:.6g}, "
                )
            lines.append(
                f"{'  ' * (depth + 1)}{answer}[{node}] {content}cover {tree.cover[node]:.6g})"
            )
    return "\n".join(lines)


def table(fitted: Fitted, backend: str) -> Any:
    """Make a data frame with a row for each node."""
    import narwhals.stable.v2 as nw  # Slow to import.

    names = feature_names(fitted.schema)
    rows = []
    for position, tree in enumerate(Trees(fitted.model, fitted.schema)):
        for node, parent, depth in sorted(walk(tree)):
            is_split, levels = tree.left[node] >= 0, tree.categories.get(node)
            rows.append(
                (
                    *(position, tree.output, node, depth, parent),
                    *(int(tree.left[node]), int(tree.right[node])),
                    names[tree.feature[node]] if is_split else None,
                    float(tree.threshold[node]) if is_split and levels is None else None,
                    None if levels is None else [str(level) for level in levels],
                    bool(tree.missing_left[node]) if is_split else None,
                    None if is_split else float(tree.value[node]),
                    float(tree.gain[node]) if is_split else None,
                    float(tree.cover[node]),
                )
            )
    headings = (
        *("tree", "output", "node", "depth", "parent", "left", "right", "feature", "threshold"),
        *("categories", "missing_left", "value", "gain", "cover"),
    )
    columns = {heading: [row[at] for row in rows] for at, heading in enumerate(headings)}
    return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]
