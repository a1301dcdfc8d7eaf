"""Growing and pruning one tree."""

from dataclasses import dataclass

import numpy as np

from reference.categories import best_level_set
from reference.gain import ROUNDING, best_step, first_best, saving
from reference.splits import Split, best_threshold


@dataclass(eq=False)
class Node:
    rows: np.ndarray
    bounds: tuple  # The least and the greatest step that it may take.
    path: tuple  # The features split on above it.
    step: float
    cover: float
    split: Split | None = None
    gain: float = 0.0
    children: tuple = ()

    def predict(self, X):
        if not self.children:
            return np.full(len(X), self.step)
        left, right = (child.predict(X) for child in self.children)
        return np.where(self.split.goes_left(X), left, right)


class Grower:
    """`g` and `h` are already weighted. `cuts` has each feature's thresholds, or None for all."""

    def __init__(self, X, g, h, weight, cuts, settings):
        self.X, self.g, self.h, self.weight = X, g, h, weight
        self.cuts, self.settings = cuts, settings
        self.noise = np.sum(g**2 / weight) / h.sum()

    def grow(self):
        cap = self.settings.max_delta_step or np.inf
        root = self.make_node(np.arange(len(self.X)), (-cap, cap), ())
        leaves = [root]
        while len(leaves) < (self.settings.max_leaves or np.inf):
            waiting = [leaf for leaf in leaves if leaf.split]
            if not waiting:
                break
            if self.settings.grow_policy == "depthwise":
                depth = min(len(leaf.path) for leaf in waiting)
                waiting = [leaf for leaf in waiting if len(leaf.path) == depth]
                waiting.sort(key=by_level(root).index)
            node = waiting[first_best([leaf.gain for leaf in waiting])]
            self.divide(node)
            leaves.remove(node)
            leaves += node.children
        self.prune(root)
        for node in by_level(root):
            put_unknown_levels_right(node)
        return root

    def make_node(self, rows, bounds, path):
        """A leaf, with the split that it would make if one is worth making."""
        settings, g, h = self.settings, self.g[rows], self.h[rows]
        node = Node(rows, bounds, path, best_step(g.sum(), h.sum(), bounds, settings), h.sum())
        if len(path) == settings.max_depth:
            return node
        own = saving(g.sum(), h.sum(), bounds, settings)
        splits = [self.best_split(j, rows, bounds) for j in self.allowed_features(path)]
        splits = [split for split in splits if split and split.saving > own + ROUNDING * abs(own)]
        if splits:
            split = splits[first_best([s.saving for s in splits])]
            if settings.pruning == "post" or split.saving - own >= settings.gamma:
                node.split, node.gain = split, split.saving - own
        return node

    def best_split(self, j, rows, bounds):
        x, g, h = self.X[rows, j], self.g[rows], self.h[rows]
        if j in self.settings.categorical_features:
            return best_level_set(j, x, g, h, self.noise, bounds, self.settings)
        return best_threshold(j, x, g, h, self.cuts[j], bounds, self.settings)

    def allowed_features(self, path):
        """Those that share an interaction group with the whole path. Each is a group alone."""
        features, groups = range(self.X.shape[1]), self.settings.interaction_constraints
        if groups is None:
            return features
        return [j for j in features if any({*path, j} <= set(group) for group in [*groups, [j]])]

    def divide(self, node):
        split = node.split
        goes_left = split.goes_left(self.X[node.rows])
        sides = node.rows[goes_left], node.rows[~goes_left]
        if not np.isnan(self.X[node.rows, split.feature]).any():
            left, right = (self.weight[rows].sum() for rows in sides)
            split.missing_left = left > right * (1 + ROUNDING)

        # Under a monotone split, all of one side's steps must stay below all of the other's.
        bounds = [node.bounds, node.bounds]
        direction = self.settings.monotone_constraints.get(split.feature, 0)
        if direction and split.threshold > -np.inf:
            steps = [
                best_step(self.g[rows].sum(), self.h[rows].sum(), node.bounds, self.settings)
                for rows in sides
            ]
            low, high = node.bounds
            bounds = [(low, np.mean(steps)), (np.mean(steps), high)][::direction]
        path = (*node.path, split.feature)
        node.children = tuple(self.make_node(sides[i], bounds[i], path) for i in (0, 1))

    def prune(self, node):
        """From the bottom up, undo each split between two leaves that gains less than γ."""
        for child in node.children:
            self.prune(child)
        if node.gain < self.settings.gamma and not any(child.children for child in node.children):
            node.children = ()


def put_unknown_levels_right(node):
    """A model lists only the levels that go left, so the missing rows' side must be the right."""
    if node.children and node.split.levels and node.split.missing_left:
        node.children, node.split.levels = node.children[::-1], node.split.levels[::-1]
        node.split.missing_left = False


def by_level(root):
    nodes = [root]
    for node in nodes:
        nodes += node.children
    return nodes


def as_arrays(root, learning_rate):
    """The fields of `rboost.Tree`. Those of splits have an entry for each split only."""
    nodes = by_level(root)
    number = {node: index for index, node in enumerate(nodes)}
    parents = [node for node in nodes if node.children]
    of_nodes = {
        "left": [number[node.children[0]] if node.children else -1 for node in nodes],
        "right": [number[node.children[1]] if node.children else -1 for node in nodes],
        "cover": [node.cover for node in nodes],
        "value": [learning_rate * node.step for node in nodes],
    }
    of_splits = {
        "feature": [node.split.feature for node in parents],
        "threshold": [node.split.threshold for node in parents],
        "missing_left": [node.split.missing_left for node in parents],
        "gain": [node.gain for node in parents],
    }
    categories = {
        number[node]: tuple(node.split.levels[0]) for node in parents if node.split.levels
    }
    return of_nodes, of_splits, categories
