"""The drawing of one tree, with its root on the left."""

import textwrap
from typing import Any

from matplotlib.axes import Axes

from rboost._inspection import feature_names, question, walk
from rboost._scalars import whole
from rboost._schema import Schema
from rboost._tree import Tree
from rboost.plot._common import as_booster, axes, shortened

_MOST_ROWS, _MOST_LEVELS = 256, 32
_COLUMN_INCHES, _ROW_INCHES = 2.6, 0.55
_LINE_LENGTH = 26


def tree(model: Any, index: int = 0, *, max_depth: int | None = 4, ax: Axes | None = None) -> Axes:
    """Draw a tree: each split's question, where missing values go, and what each leaf adds.

    Branches below `max_depth` are summed up in one box each. It draws up to 256 ends and 32 levels.
    """
    booster = as_booster(model)
    fitted, drawn = booster._require_fit(), booster.trees_[index]
    nodes = list(walk(drawn, None if max_depth is None else whole("max_depth", max_depth)))
    parents = {parent for _, parent, _ in nodes}
    ends = [node for node, _, _ in nodes if node not in parents]
    if len(ends) > _MOST_ROWS:
        raise ValueError(f"{len(ends)} leaves are too many to draw: pass a max_depth of 8 or less")
    if max(depth for _, _, depth in nodes) > _MOST_LEVELS:
        raise ValueError(
            f"the tree is too deep to draw: pass a max_depth of {_MOST_LEVELS} or less"
        )
    rows = {node: float(row) for row, node in enumerate(ends)}
    n_leaves = [1] * len(drawn.left)
    for node, _, _ in reversed(list(walk(drawn))):
        left, right = drawn.left[node], drawn.right[node]
        if left >= 0:
            n_leaves[node] = n_leaves[left] + n_leaves[right]
        if node in parents:
            rows[node] = (rows[left] + rows[right]) / 2
    n_columns = 1 + max(depth for _, _, depth in nodes)
    ax = axes(ax, _COLUMN_INCHES * n_columns, 0.6 + _ROW_INCHES * len(ends))
    # Given axes may be smaller than the tree needs.
    width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
    size = 9 * min(
        1, 1.55 * width / (_COLUMN_INCHES * n_columns), 1.3 * height / (_ROW_INCHES * len(ends))
    )
    style: dict[str, Any] = {"ha": "center", "fontsize": size, "parse_math": False}
    for node, parent, depth in nodes:
        if node in parents:
            text, colour = _question(drawn, node, fitted.schema), "white"
        elif drawn.left[node] >= 0:
            text, colour = f"{n_leaves[node]} more leaves", "0.92"
        else:
            text = f"{drawn.value[node]:+.4g}\ncover {drawn.cover[node]:.4g}"
            colour = "#fbdcd2" if drawn.value[node] > 0 else "#d5e4f7"
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "0.4"}
        ax.text(depth, rows[node], text, va="center", bbox=box, **style)
        if parent >= 0:
            is_left = drawn.left[parent] == node
            corner = depth - 0.62 if node in ends else depth - 1
            xs, ys = [depth - 1, corner, corner, depth], [rows[parent]] * 2 + [rows[node]] * 2
            ax.plot(xs, ys, color="0.55", linewidth=1)
            answer = "yes" if is_left else "no"
            answer += ", NaN" if is_left == drawn.missing_left[parent] else ""
            place = depth - (0.42 if node in ends else 0.7)
            ax.text(place, rows[node], answer, va="bottom", color="0.3", **style)
    ax.set(xlim=(-0.5, n_columns - 0.65), ylim=(len(ends) - 0.5, -0.5))
    has_outputs = len(fitted.model.base_score) > 1
    ax.set_title(f"tree {index}" + (f", output {drawn.output}" if has_outputs else ""))
    ax.set_axis_off()
    return ax


def _question(drawn: Tree, node: int, schema: Schema) -> str:
    name = shortened(feature_names(schema)[drawn.feature[node]], _LINE_LENGTH)
    # List as many levels as fit on three lines.
    for max_levels in (8, 5, 3, 2, 1):
        lines = textwrap.wrap(
            question(drawn, node, schema, max_levels), _LINE_LENGTH, break_on_hyphens=False
        )
        if len(lines) <= 3:
            break
    separator = " " if len(name) + len(lines[0]) < _LINE_LENGTH else "\n"
    return name + separator + "\n".join(lines[:3]) + ("…" if lines[3:] else "")
