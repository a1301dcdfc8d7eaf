"""Models written node by node, and plain walks of them to test against."""

import json

import numpy as np

import rboost

ODD_VALUES = [np.nan, -np.inf, np.inf, -0.0, 0.0, -1.0, 5e-324, -5e-324, 2.0**32 - 1, 2.0**32]


def leaf_tree(value=0.0, output=0):
    """A tree in the layout of a model file."""
    return {
        "output": output,
        "feature": [-1],
        "threshold": [0.0],
        "left": [-1],
        "missing_left": [False],
        "value": [value],
        "gain": [0.0],
        "cover": [1.0],
        "categories": {},
    }


def split(tree, node, feature, condition, *, missing_left=False, values=(0, 0), covers=(1, 1)):
    """Split a leaf at a threshold or on a list of levels, and return its children."""
    left = len(tree["left"])
    for value, cover in zip(values, covers, strict=True):
        for field, entries in (leaf_tree(float(value)) | {"cover": [float(cover)]}).items():
            if isinstance(entries, list):
                tree[field] += entries
    tree["feature"][node], tree["left"][node] = int(feature), left
    tree["missing_left"][node] = bool(missing_left)
    if isinstance(condition, list):
        tree["categories"][node] = condition
    else:
        tree["threshold"][node] = float(condition) if np.isfinite(condition) else str(condition)
    return left, left + 1


def random_tree(random, n_splits, features, output=0):
    """Any shape, with odd thresholds, category sets, repeated features and covers of zero."""
    tree, leaves = leaf_tree(random.normal(), output), [0]
    for _ in range(n_splits):
        kind = random.random()
        if kind < 0.2:
            condition = [level for level in (0, 1, 2, 4, 2**32 - 1) if random.random() < 0.5]
        else:
            condition = random.choice(ODD_VALUES[1:]) if kind < 0.3 else round(random.normal(1), 3)
        leaves += split(
            tree,
            leaves.pop(random.integers(len(leaves))),
            features[random.integers(len(features))],
            condition,
            missing_left=random.random() < 0.5,
            values=random.normal(size=2),
            covers=random.random(2) * (random.random(2) < 0.8),
        )
    return tree


def random_rows(random, n_rows, n_features):
    """Values that often equal a threshold of `random_tree`, a level or zero."""
    shape = n_rows, n_features
    kinds = [random.normal(1, size=shape).round(3), random.integers(6, size=shape)]
    kinds += [random.choice(ODD_VALUES, shape), 0.0]
    return np.choose(random.choice(4, shape, p=[0.5, 0.2, 0.1, 0.2]), kinds)


def load(trees, n_features, base_score=(0.25,)):
    """A model with a round for each tree."""
    document = {
        "format": "rboost",
        "version": 1,
        "n_features": n_features,
        "base_score": list(base_score),
        "link": "identity",
        "rounds": [[tree] for tree in trees],
    }
    return rboost.Booster()._read(json.dumps(document).encode())


def goes_left(tree, node, X):
    values = X[:, tree["feature"][node]].astype(np.float64)
    if node in tree["categories"]:
        is_present = values >= 0
        passes = np.isin(np.floor(np.minimum(values, 2**32 - 1)), tree["categories"][node])
    else:
        is_present, passes = ~np.isnan(values), values < float(tree["threshold"][node])
    return np.where(is_present, passes, tree["missing_left"][node])


def leaves_of(tree, X):
    nodes = np.zeros(len(X), np.int32)
    for node, left in enumerate(tree["left"]):
        if left >= 0 and len(rows := np.flatnonzero(nodes == node)):
            nodes[rows] = left + ~goes_left(tree, node, X[rows])
    return nodes
